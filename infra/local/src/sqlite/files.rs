//! The data folder: its lock, its database, and the settings of each connection.

use std::fmt::Display;
use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{Error, M, MigrationDefinitionError, Migrations};

use crate::StartError;

/// A released migration never changes; add another.
const MIGRATIONS: &[M] = &[M::up(include_str!("../../migrations/1.sql"))];

/// - 8 KiB pages hold a usual webhook with little waste, and keep a commit of small rows small.
/// - A commit does not flush the log; `Store::flush` does.
/// - The writer's own checkpoint, at 32 MiB, finds nearly all of the log copied already. It lets the log start over,
///   which a checkpoint beside a busy writer never can.
/// - `secure_delete` overwrites what expires or is deleted.
/// - The cache need only hold the growing edge of each tree; a larger one measured no faster.
const WRITER_SETTINGS: &str = "
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 50000000;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -1024;";

/// Another connection's commit empties a reader's cache, so a large one would be wasted. On macOS only `fullfsync`
/// reaches the disk.
const SETTINGS: &str = "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY; PRAGMA fullfsync = ON;";

pub struct Opened {
    pub path: PathBuf,
    pub writer: Connection,
    pub checkpointer: Connection,
    /// The write-ahead log. SQLite takes no lock on it, so closing this releases none.
    pub log: File,
    /// Keeps other relays out until it is dropped, or the process ends.
    pub lock: File,
}

pub fn open(dir: &Path) -> Result<Opened, StartError> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(dir).map_err(unusable(dir))?;

    let lock = private_file(&dir.join("livewell.lock")).map_err(unusable(dir))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => StartError::InUse(dir.into()),
        TryLockError::Error(error) => unusable(dir)(error),
    })?;

    // Absolute, so that SQLite takes no folder's name for a URI. It gives its other files this one's permissions.
    let path = std::path::absolute(dir.join("livewell.db")).map_err(unusable(dir))?;
    private_file(&path).map_err(unusable(&path))?;
    let mut writer = connect(&path).map_err(unusable(&path))?;
    writer.execute_batch(WRITER_SETTINGS).map_err(unusable(&path))?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut writer).map_err(|error| match error {
        Error::MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead) => StartError::Newer(path.clone()),
        Error::RusqliteError { err, .. } => unusable(&path)(err),
        error => unusable(&path)(error),
    })?;
    let checkpointer = connect(&path).map_err(unusable(&path))?;
    let log = File::options().write(true).open(path.with_extension("db-wal")).map_err(unusable(&path))?;
    Ok(Opened { path, writer, checkpointer, log, lock })
}

pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // Without this, SQLite plans some statements again for each new set of values.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(64);
    db.execute_batch(SETTINGS)?;
    Ok(db)
}

/// Also closes off a file that was there already, such as a restored backup.
fn private_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.create(true).write(true).truncate(false).open(path)?;
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(file)
}

fn unusable<E: Display>(path: &Path) -> impl Fn(E) -> StartError {
    move |cause| StartError::Files { path: path.into(), cause: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(dir: &Path) -> String {
        open(dir).err().expect("a refusal").to_string()
    }

    #[test]
    fn a_folder_serves_one_relay_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let first = open(dir.path()).unwrap();
        assert!(refusal(dir.path()).contains("another relay is using"));
        drop(first);
        assert!(open(dir.path()).is_ok());
    }

    #[test]
    fn a_newer_file_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        open(dir.path()).unwrap().writer.pragma_update(None, "user_version", MIGRATIONS.len() as u32 + 1).unwrap();
        assert!(refusal(dir.path()).contains("newer Livewell"));
    }

    #[test]
    fn another_kind_of_file_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let (path, text) = (dir.path().join("livewell.db"), "a shopping list\n".repeat(100));
        std::fs::write(&path, &text).unwrap();
        assert!(refusal(dir.path()).contains("not a database"));
        assert_eq!(std::fs::read_to_string(path).unwrap(), text);
    }

    #[cfg(unix)]
    #[test]
    fn only_the_owner_can_read_the_folder_and_its_files() {
        use std::os::unix::fs::PermissionsExt;
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("data");
        let _open = open(&dir).unwrap();
        let mut paths: Vec<_> = dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(paths.len(), 4, "the lock, the database, its log and the log's index");
        paths.push(dir);
        for path in paths {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}
