//! The address of a file or directory, on disk or in S3.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Result, StorageError};

/// Names are taken literally: nothing is percent-decoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    /// An absolute path, which need not be UTF-8.
    Disk(#[serde(with = "path_bytes")] PathBuf),
    /// The key has no slash at either end.
    S3 { bucket: String, key: String },
}

impl Location {
    /// Takes `s3://`, `s3a://`, `file://` or a path, which may be relative to the current directory.
    pub fn parse(url: &str) -> Result<Self> {
        let refuse = |problem: &str| {
            // What precedes an `@` may be a secret.
            let masked = url.split_once("://").zip(url.rsplit_once('@'));
            let url = masked.map_or(url.into(), |((scheme, _), (_, end))| format!("{scheme}://...@{end}"));
            StorageError::Refused(format!("cannot use `{url}`: {problem}"))
        };
        let is_scheme = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let path = match url.split_once("://") {
            Some(("s3" | "s3a", rest)) => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty()
                    || !bucket.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b))
                {
                    return Err(refuse("write s3://BUCKET/PATH, and put credentials in the AWS_* variables"));
                }
                let segments: Vec<_> = key.split('/').filter(|segment| !segment.is_empty()).collect();
                return Ok(Self::S3 { bucket: bucket.to_owned(), key: segments.join("/") });
            }
            Some(("file", path)) if path.starts_with('/') => path,
            Some(("file", _)) => return Err(refuse("a file URL has three slashes, as in file:///data")),
            Some((scheme, _)) if is_scheme(scheme) => {
                return Err(refuse("only paths and s3:// are supported"));
            }
            _ => url,
        };
        Self::from_path(Path::new(path)).map_err(|error| refuse(&error.to_string()))
    }

    pub fn from_path(path: &Path) -> std::io::Result<Self> {
        let mut plain = PathBuf::new();
        for component in std::path::absolute(path)?.components() {
            if component == Component::ParentDir {
                // After a symbolic link, `..` leads to the parent of its target.
                plain = plain.canonicalize().unwrap_or(plain);
                plain.pop();
            } else {
                plain.push(component);
            }
        }
        Ok(Self::Disk(plain))
    }

    #[must_use]
    pub fn join(&self, relative: impl fmt::Display) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.join(relative.to_string())),
            Self::S3 { bucket, key } => {
                let slash = if key.is_empty() { "" } else { "/" };
                Self::S3 { bucket: bucket.clone(), key: format!("{key}{slash}{relative}") }
            }
        }
    }

    pub fn parent(&self) -> Option<Self> {
        match self {
            Self::Disk(path) => Some(Self::Disk(path.parent()?.to_owned())),
            Self::S3 { key, .. } if key.is_empty() => None,
            Self::S3 { bucket, key } => {
                let parent = key.rsplit_once('/').map_or("", |(parent, _)| parent);
                Some(Self::S3 { bucket: bucket.clone(), key: parent.to_owned() })
            }
        }
    }

    /// The last part of the path.
    pub fn name(&self) -> String {
        match self {
            Self::Disk(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            Self::S3 { key, .. } => key.rsplit('/').next().unwrap_or_default().to_owned(),
        }
    }

    /// The path from `ancestor` down to here, which is empty if they are the same.
    pub fn below(&self, ancestor: &Self) -> Option<String> {
        let (path, base) = match (self, ancestor) {
            (Self::Disk(path), Self::Disk(base)) => (path.as_path(), base.as_path()),
            (Self::S3 { bucket, key }, Self::S3 { bucket: other, key: base }) if bucket == other => {
                (Path::new(key), Path::new(base))
            }
            _ => return None,
        };
        Some(path.strip_prefix(base).ok()?.to_string_lossy().into_owned())
    }

    /// The same place with symbolic links resolved, as far as the path exists.
    #[must_use]
    pub fn canonical(&self) -> Self {
        let Self::Disk(path) = self else { return self.clone() };
        let resolve = |base: &Path| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?));
        Self::Disk(path.ancestors().find_map(resolve).as_ref().unwrap_or(path).components().collect())
    }

    pub fn as_path(&self) -> Option<&Path> {
        match self {
            Self::Disk(path) => Some(path),
            Self::S3 { .. } => None,
        }
    }
}

/// Name by name, so that a tree has the same order on disk and in S3.
impl Ord for Location {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Disk(path), Self::Disk(other)) => path.cmp(other),
            (Self::Disk(_), Self::S3 { .. }) => Ordering::Less,
            (Self::S3 { .. }, Self::Disk(_)) => Ordering::Greater,
            (Self::S3 { bucket, key }, Self::S3 { bucket: other_bucket, key: other_key }) => {
                bucket.cmp(other_bucket).then_with(|| key.split('/').cmp(other_key.split('/')))
            }
        }
    }
}

impl PartialOrd for Location {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}

mod path_bytes {
    use super::*;

    pub fn serialize<S: serde::Serializer>(
        path: &Path,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> std::result::Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(serde_bytes::deserialize(from)?).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(url: &str) -> String {
        Location::parse(url).map_or_else(|error| error.to_string(), |location| location.to_string())
    }

    #[test]
    fn one_place_has_one_spelling() {
        assert_eq!(parsed("s3a://bucket//a/é %#/"), "s3://bucket/a/é %#");
        assert_eq!(parsed("file:///no/such/./x/../a%20b/"), "/no/such/a%20b");
        assert_eq!(parsed("here"), std::env::current_dir().unwrap().join("here").to_str().unwrap());
    }

    #[test]
    fn other_schemes_are_refused() {
        assert!(parsed("gs://bucket/a").contains("only paths and s3://"));
        assert!(parsed("s3:///a").contains("s3://BUCKET/PATH"));
    }

    #[test]
    fn disk_and_s3_agree_on_order() {
        for root in ["/", "s3://bucket/"] {
            let at = |name| Location::parse(&format!("{root}{name}")).unwrap();
            assert!(["a", "a/b", "a-b", "a.txt", "b"].map(at).is_sorted(), "{root}");
        }
    }

    #[test]
    fn a_longer_name_is_not_a_child() {
        let at = |url| Location::parse(url).unwrap();
        assert_eq!(at("s3://b/out/a/b").below(&at("s3://b/out")).as_deref(), Some("a/b"));
        assert_eq!(at("s3://b/out2").below(&at("s3://b/out")), None);
        assert_eq!(at("/out2").below(&at("/out")), None);
    }
}
