//! The cache of compiled components.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::{
    rig::{self, run_script},
    support::{Database, Host},
};

crate::tests! {
    Sqlite: a_restart_compiles_only_what_it_cannot_trust;
}

async fn a_restart_compiles_only_what_it_cannot_trust(db: Database) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("cache");
    let flags = ["--cache", folder.to_str().unwrap()];
    rig::probe(&db, &flags).await.kill().await;
    let compilations_at_restart = async || {
        let host = Host::start(&db, &flags).await;
        assert_eq!(run_script(&host.trigger("probe", "each"), json!([])).await["outcome"], "succeeded");
        let compilations = host.metric(&["tickhost_compilations_total"]).await;
        host.kill().await;
        compilations
    };
    assert_eq!(compilations_at_restart().await, 0);

    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    assert_eq!([&folder, &file].map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777), [0o700, 0o600]);
    let mut damaged = fs::read(&file).unwrap();
    damaged[100_000] ^= 1;
    fs::write(&file, damaged).unwrap();
    assert_eq!(compilations_at_restart().await, 1);
    for (path, mode) in [(&file, 0o666), (&folder, 0o777)] {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(compilations_at_restart().await, 1);
    }
}
