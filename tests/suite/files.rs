//! The file module, run twice against a real shell.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use muster_tasks::Gate;
use muster_tasks::modules::File;

use crate::local;

#[tokio::test]
async fn a_file_is_written_once_and_never_in_check_mode() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/it's $here");
    let file = File::new(path.to_str().unwrap(), "no final newline \\n é");

    let planned = local::host(Gate::Closed).target.converge(&file).await.unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    let target = local::host(Gate::Open).target;
    assert_eq!(target.converge(&file).await.unwrap(), planned);
    assert_eq!(fs::read_to_string(&path).unwrap(), planned.files[0].after);
    let written = fs::metadata(&path).unwrap();
    assert_eq!(written.mode() & 0o777, 0o644);
    assert!(target.converge(&file).await.unwrap().is_empty());
    assert_eq!(fs::metadata(&path).unwrap().ino(), written.ino());
}

#[tokio::test]
async fn an_edit_keeps_the_link_and_the_mode_and_a_secret_has_no_diff() {
    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().join("real");
    let link = folder.path().join("link");
    fs::write(&real, "one\n").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", &link).unwrap();
    let target = local::host(Gate::Open).target;
    let append =
        || File::edit(link.to_str().unwrap(), |text| Ok(text.map(|text| format!("{text}more\n"))));
    let mode = || fs::metadata(&real).unwrap().mode() & 0o777;

    target.converge(&append()).await.unwrap();
    assert_eq!(
        (fs::read_to_string(&real).unwrap().as_str(), mode(), link.is_symlink()),
        ("one\nmore\n", 0o640, true)
    );

    let changes = target.converge(&append().secret(true)).await.unwrap();
    assert_eq!((changes.summaries.len(), changes.files.len(), mode()), (1, 0, 0o600));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn what_is_not_text_is_not_edited() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), b"caf\xe9").unwrap();
    let edit = File::edit(file.path().to_str().unwrap(), |_| Ok(Some(String::new())));
    let error = local::host(Gate::Open).target.converge(&edit).await.unwrap_err();
    assert!(format!("{error:#}").contains("not UTF-8"));
    assert_eq!(fs::read(file.path()).unwrap(), b"caf\xe9");
}
