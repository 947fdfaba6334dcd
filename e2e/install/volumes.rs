//! A pod's volumes, as folders.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::chart::secret_files;
use crate::harness::cluster::Cluster;

/// The volume that the API server's ServiceAccount plugin would add.
pub const TOKEN: &str = "service account";

pub type Volumes = HashMap<String, PathBuf>;

pub fn write(cluster: &Cluster, pod: &Value) -> Volumes {
    let namespace = pod["metadata"]["namespace"].as_str().unwrap();
    let mut volumes = Volumes::new();
    let mut add = |name: &str, files: Vec<(String, Vec<u8>)>| {
        let folder = cluster.sandbox.path("volume");
        fs::create_dir(&folder).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        for (file, contents) in files {
            fs::write(folder.join(file), contents).unwrap();
        }
        volumes.insert(name.to_owned(), folder);
    };

    for volume in pod["spec"]["volumes"].as_array().into_iter().flatten() {
        let get = |kind: &str, name: &str| {
            (cluster.api).get(&format!("/api/v1/namespaces/{namespace}/{kind}/{name}"))
        };
        let files = if let Some(name) = volume["configMap"]["name"].as_str() {
            let data = get("configmaps", name)["data"].take();
            let data: HashMap<String, String> = serde_json::from_value(data).unwrap();
            (data.into_iter().map(|(name, text)| (name, text.into()))).collect()
        } else if let Some(name) = volume["secret"]["secretName"].as_str() {
            secret_files(&get("secrets", name))
        } else {
            assert!(volume["emptyDir"].is_object(), "cannot mount {volume}");
            Vec::new()
        };
        add(volume["name"].as_str().unwrap(), files);
    }

    if let Some(account) = pod["spec"]["serviceAccountName"].as_str() {
        let files = [
            ("token", cluster.token_for(namespace, account).into()),
            ("ca.crt", fs::read(&cluster.certificate).unwrap()),
            ("namespace", namespace.into()),
        ];
        add(TOKEN, files.map(|(n, bytes)| (n.to_owned(), bytes)).into());
    }
    volumes
}
