//! The directories in which jetmill keeps a user's own files, closed to other users.
//!
//! Only the top directory is closed. The process's umask stays as it is, so outputs get their usual modes.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::fs::Access;

use crate::error::refusal;
use crate::{Result, note};

const OWNER_ONLY: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;

/// The default embedded store. Touches nothing.
pub fn default_store() -> Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    let state =
        state.ok_or_else(|| refusal("there is no home directory to keep the store in: set JETMILL_STORE"))?;
    Ok(state.join("jetmill"))
}

/// Makes the default store's directory, or closes one that is open to other users.
pub(crate) fn protect_default_store() -> Result<()> {
    let store = default_store()?;
    // Some file systems have no modes, and a store that cannot be made is reported by its first use.
    if let Err(error) = make_private(&store)
        && store.is_dir()
    {
        note!(
            "other users may be able to read the store {}: cannot change its mode: {error}",
            store.display()
        );
    }
    Ok(())
}

/// Makes the directory for one `kind` of record about jobs. It is a temporary one where the home directory cannot be
/// written, as in many containers.
pub(crate) fn records(kind: &str) -> Result<PathBuf> {
    if let Ok(directory) = default_store().map(|store| store.join(kind))
        && make_private(&directory).is_ok()
        && rustix::fs::access(&directory, Access::WRITE_OK).is_ok()
    {
        return Ok(directory);
    }
    let directory = env::temp_dir().join(format!("jetmill-{kind}-{}", rustix::process::geteuid().as_raw()));
    make_private_in_shared_directory(&directory).map_err(|error| {
        refusal(format!(
            "cannot keep a record of the job, either in the home directory or in {}: {error}. \
             Set XDG_STATE_HOME to a directory that you can write",
            directory.display()
        ))
    })?;
    Ok(directory)
}

pub fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(directory)?;
    match fs::metadata(directory)?.mode() {
        mode if mode & GROUP_AND_OTHERS == 0 => Ok(()),
        mode => fs::set_permissions(directory, Permissions::from_mode(mode & !GROUP_AND_OTHERS)),
    }
}

/// Another user may have taken the name first, with a directory or a link.
fn make_private_in_shared_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(directory)?;
    let found = fs::symlink_metadata(directory)?;
    let is_own = found.is_dir() && found.uid() == rustix::process::geteuid().as_raw();
    match is_own && found.mode() & GROUP_AND_OTHERS == 0 {
        true => Ok(()),
        false => Err(io::Error::other("it is not a private directory of this user")),
    }
}
