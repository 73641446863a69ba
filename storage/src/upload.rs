//! Multipart uploads to S3, which another process can complete or abort.

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;
use jetmill_protocol::Format;
use object_store::multipart::{MultipartStore, PartId};
use object_store::{Attribute, Attributes, GetOptions, ObjectStore, PutMultipartOptions};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use crate::error::optional;
use crate::runtime::{block_on, handle};
use crate::s3::S3Object;
use crate::{Location, Result, StorageError};

/// S3's minimum for all parts but the last.
const SMALL_PART: usize = 5 << 20;
const LARGE_PART: usize = 8 << 20;
/// An upload has at most 10,000 parts, so they double in size this often.
const PARTS_PER_SIZE: usize = 2_000;
const MAX_IN_FLIGHT: usize = 3;

const STAMP: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("jetmill-stamp"));

/// An open upload. S3 clients here cannot list uploads, so each is written down before its first part.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UploadRecord {
    bucket: String,
    key: String,
    id: String,
    parts: Vec<String>,
}

impl Format for UploadRecord {
    const NAME: &'static str = "upload record";
    const VERSION: u8 = 1;
}

impl UploadRecord {
    /// Fails with [`StorageError::NotFound`] if it was already completed or aborted.
    pub async fn complete(&self) -> Result<()> {
        let s3 = S3Object::new(&self.bucket, &self.key)?;
        // A delayed first write of the record can replace the last. Completing that would make an empty file.
        if self.parts.is_empty() {
            return Err(StorageError::NotFound(s3.location));
        }
        let parts = || self.parts.iter().map(|part| PartId { content_id: part.clone() }).collect();
        s3.request(|| s3.client.complete_multipart(&s3.path, &self.id, parts())).await.map(drop)
    }

    /// Aborts the upload that is written down at `record`, if there is one, and forgets it.
    pub async fn abort_recorded(record: &Location) -> Result<()> {
        if let Some(upload) = record.get_decoded::<Self>().await? {
            upload.abort().await?;
        }
        record.delete().await
    }

    async fn abort(&self) -> Result<()> {
        let s3 = S3Object::new(&self.bucket, &self.key)?;
        optional(s3.request(|| s3.client.abort_multipart(&s3.path, &self.id)).await).map(drop)
    }
}

/// The stamp of the upload that made the object now at this key.
pub(crate) async fn stamp_in_place(bucket: &str, key: &str) -> Result<Option<String>> {
    let s3 = S3Object::new(bucket, key)?;
    let head =
        optional(s3.request(|| s3.client.get_opts(&s3.path, GetOptions::new().with_head(true))).await)?;
    Ok(head.and_then(|head| Some(head.attributes.get(&STAMP)?.to_string())))
}

/// Sends parts in the background while the next one fills.
pub(crate) struct Uploader {
    s3: S3Object,
    bucket: String,
    record: Option<Location>,
    stamp: String,
    first_part_size: usize,
    max_in_flight: usize,
    buffer: Vec<u8>,
    upload: Option<UploadRecord>,
    in_flight: VecDeque<JoinHandle<Result<PartId>>>,
}

impl Uploader {
    /// Buffers about `memory` bytes, but never less than one part. The stamp is unique to this upload.
    pub fn new(bucket: &str, key: &str, memory: u64, record: Option<Location>) -> Result<Self> {
        let first_part_size = if memory as usize >= 3 * LARGE_PART { LARGE_PART } else { SMALL_PART };
        Ok(Self {
            s3: S3Object::new(bucket, key)?,
            bucket: bucket.to_owned(),
            record,
            stamp: format!("{:016x}", jetmill_protocol::random_bits()),
            first_part_size,
            max_in_flight: (memory as usize / first_part_size).saturating_sub(1).min(MAX_IN_FLIGHT),
            buffer: Vec::new(),
            upload: None,
            in_flight: VecDeque::new(),
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        let part_size = self.first_part_size << (self.parts_begun() / PARTS_PER_SIZE);
        if self.parts_begun() > 0 {
            self.buffer.reserve_exact(part_size - self.buffer.len());
        }
        let length = bytes.len().min(part_size - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..length]);
        if self.buffer.len() == part_size {
            block_on(self.send_part(self.max_in_flight))?;
        }
        Ok(length)
    }

    /// Makes the object visible.
    pub async fn complete(mut self) -> Result<()> {
        if self.upload.is_none() {
            return self.s3.location.put(mem::take(&mut self.buffer)).await;
        }
        let upload = self.send_rest().await?;
        // A completion that was retried finds its own upload gone.
        if optional(upload.complete().await)?.is_none()
            && stamp_in_place(&upload.bucket, &upload.key).await?.as_ref() != Some(&self.stamp)
        {
            return Err(StorageError::NotFound(self.s3.location.clone()));
        }
        self.upload = None;
        match &self.record {
            Some(record) => record.delete().await,
            None => Ok(()),
        }
    }

    /// Leaves the upload open, and written down with all its parts. Returns its stamp.
    pub async fn defer(mut self) -> Result<String> {
        let upload = self.send_rest().await?;
        self.write_down(&upload).await?;
        Ok(mem::take(&mut self.stamp))
    }

    fn parts_begun(&self) -> usize {
        self.upload.as_ref().map_or(0, |upload| upload.parts.len()) + self.in_flight.len()
    }

    async fn send_rest(&mut self) -> Result<UploadRecord> {
        if !self.buffer.is_empty() || self.parts_begun() == 0 {
            self.send_part(0).await?;
        }
        self.settle(0).await?;
        Ok(self.upload.clone().expect("a part has been sent"))
    }

    async fn send_part(&mut self, leave_in_flight: usize) -> Result<()> {
        let id = match &self.upload {
            Some(upload) => upload.id.clone(),
            None => self.begin().await?,
        };
        let (s3, index, part) =
            (self.s3.clone(), self.parts_begun(), Bytes::from(mem::take(&mut self.buffer)));
        self.in_flight.push_back(handle().spawn(async move {
            s3.request(|| s3.client.put_part(&s3.path, &id, index, part.clone().into())).await
        }));
        self.settle(leave_in_flight).await
    }

    async fn settle(&mut self, leave_in_flight: usize) -> Result<()> {
        while self.in_flight.len() > leave_in_flight
            && let (Some(request), Some(upload)) = (self.in_flight.pop_front(), &mut self.upload)
        {
            let part = request.await.map_err(|error| StorageError::io(&self.s3.location, error.into()))??;
            upload.parts.push(part.content_id);
        }
        Ok(())
    }

    async fn begin(&mut self) -> Result<String> {
        let s3 = &self.s3;
        let options = PutMultipartOptions::from(Attributes::from_iter([(STAMP, self.stamp.clone())]));
        let id = s3.request(|| s3.client.create_multipart_opts(&s3.path, options.clone())).await?;
        let upload = UploadRecord {
            bucket: self.bucket.clone(),
            key: s3.path.to_string(),
            id: id.clone(),
            parts: Vec::new(),
        };
        self.write_down(&upload).await?;
        self.upload = Some(upload);
        Ok(id)
    }

    async fn write_down(&self, upload: &UploadRecord) -> Result<()> {
        match &self.record {
            Some(record) => record.put(upload.encode()).await,
            None => Ok(()),
        }
    }
}

impl Drop for Uploader {
    fn drop(&mut self) {
        self.in_flight.iter().for_each(JoinHandle::abort);
        // One that is written down is aborted with its attempt or its job.
        if let (Some(upload), None) = (self.upload.take(), &self.record) {
            handle().spawn(async move { upload.abort().await });
        }
    }
}
