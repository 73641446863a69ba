//! Requests that cannot be answered, and how that is put to people and to programs.

use axum::Json;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use jetmill_storage::StorageError;

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl From<StorageError> for Problem {
    fn from(error: StorageError) -> Self {
        Self::unavailable(format!("The store cannot be read: {error}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, self.message).into_response()
    }
}

/// Errors start as plain text, axum's own as well as ours. This turns them into JSON or a page.
pub async fn present(request: Request, next: Next) -> Response {
    let path = request.uri().path().to_owned();
    let response = next.run(request).await;
    if response.status().as_u16() < 400 || path == "/metrics" {
        return response;
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    let text = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let message = match head.status {
        StatusCode::METHOD_NOT_ALLOWED => "The dashboard is read-only.".into(),
        _ => String::from_utf8_lossy(&text),
    };
    if path.starts_with("/api/") {
        return (head, Json(serde_json::json!({ "error": message }))).into_response();
    }
    let page = crate::pages::problem(head.status, &message);
    (head, page).into_response()
}
