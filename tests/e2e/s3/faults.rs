//! An HTTP proxy on loopback that stands before MinIO and spoils the requests that a test picks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    None,
    /// Answers with this status line and S3 error code, and tells MinIO nothing.
    Refuse(&'static str, &'static str),
    /// Never answers.
    Stall,
    /// Hangs up half-way through the answer's body.
    CutBody,
    /// Goes silent half-way through the answer's body.
    StallBody,
    /// MinIO does what was asked, but the client never hears.
    LoseAnswer,
    /// Reports success where MinIO found that a condition failed.
    IgnoreCondition,
}

/// Returns the proxy's endpoint. `choose` sees the head of each request, in lower case.
pub fn proxy(minio_port: u16, choose: impl Fn(&str) -> Fault + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let choose = Arc::new(choose);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let choose = choose.clone();
            thread::spawn(move || serve(&client, minio_port, &*choose));
        }
    });
    endpoint
}

/// Serves one request, so that every answer ends where its connection does.
fn serve(mut client: &TcpStream, minio_port: u16, choose: &dyn Fn(&str) -> Fault) -> io::Result<()> {
    let (head, body) = read_request(client)?;
    let fault = choose(&head.to_lowercase());
    let mut answer = match fault {
        Fault::Refuse(status, code) => {
            return respond(
                client,
                status,
                &format!("<Error><Code>{code}</Code><Message>No.</Message></Error>"),
            );
        }
        Fault::Stall => Vec::new(),
        _ => forward(&head, &body, minio_port)?,
    };
    match fault {
        Fault::LoseAnswer => return Ok(()),
        Fault::IgnoreCondition if answer.starts_with(b"HTTP/1.1 412") => {
            return respond(client, "200 OK", "");
        }
        Fault::CutBody | Fault::StallBody => {
            let head_end = answer.windows(4).position(|window| window == b"\r\n\r\n").unwrap_or(0) + 4;
            answer.truncate(head_end.midpoint(answer.len()));
        }
        _ => {}
    }
    client.write_all(&answer)?;
    if matches!(fault, Fault::Stall | Fault::StallBody) {
        io::copy(&mut client, &mut io::sink())?;
    }
    Ok(())
}

fn read_request(client: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((head, body))
}

fn forward(head: &str, body: &[u8], minio_port: u16) -> io::Result<Vec<u8>> {
    let (mut minio, mut answer) = (TcpStream::connect(("127.0.0.1", minio_port))?, Vec::new());
    let head = format!("{}\r\nconnection: close\r\n\r\n", head.trim_end());
    minio.write_all(&[head.as_bytes(), body].concat())?;
    minio.read_to_end(&mut answer).map(|_| answer)
}

fn respond(mut client: &TcpStream, status: &str, body: &str) -> io::Result<()> {
    let headers = format!("connection: close\r\netag: \"0\"\r\ncontent-length: {}", body.len());
    client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())
}
