//! The API server's own record of who did what.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::PathBuf;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::chart::{RELEASE, SIDECAR};
use crate::harness::cluster::flag;
use crate::harness::sandbox::Sandbox;

pub struct Audit {
    path: PathBuf,
    read_up_to: u64,
    calls: Vec<Call>,
}

#[derive(Debug)]
pub struct Call {
    /// When it arrived, in Unix time.
    pub at: f64,
    /// For a call of Plimsoll's, the id of the replica's token.
    pub replica: Option<String>,
    pub verb: String,
    /// With its subresource, as in `pods/eviction`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: u64,
    /// The `status.phase` that it wrote, if any.
    pub phase: String,
    uri: String,
}

impl Audit {
    /// Also returns the API server's flags.
    pub fn new(sandbox: &Sandbox) -> (Self, Vec<String>) {
        let plimsoll = [format!("system:serviceaccount:{RELEASE}:{SIDECAR}")];
        let of =
            |group: &str, resources: &[&str]| json!([{"group": group, "resources": resources}]);
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy",
            "omitStages": ["RequestReceived"], "omitManagedFields": true,
            "rules": [
                {"level": "None", "verbs": ["get"]},
                {"level": "None", "resources": of("metrics.k8s.io", &[])},
                {"level": "Request", "resources": of("plimsoll.dev", &["podmoves/status"])},
                {"level": "Metadata", "users": plimsoll},
                // Only the answer has a generated name.
                {"level": "RequestResponse", "verbs": ["create"], "resources": of("", &["pods"])},
                {"level": "Request", "verbs": ["patch"], "resources": of("", &["pods/status"])},
                {"level": "Metadata", "verbs": ["create", "delete"], "resources": of("", &["pods", "pods/binding"])},
            ],
        });
        let path = sandbox.path("audit.log");
        let flags = vec![
            flag(
                "audit-policy-file",
                &sandbox.write("audit.json", policy.to_string()),
            ),
            flag("audit-log-path", &path),
            "--audit-log-maxsize=100000".into(),
        ];
        let (read_up_to, calls) = Default::default();
        (
            Self {
                path,
                read_up_to,
                calls,
            },
            flags,
        )
    }

    /// Every call so far, in order of arrival. Those under way when the API server was killed are missing.
    pub fn read(&mut self) -> &[Call] {
        let (mut file, mut line) = (
            BufReader::new(File::open(&self.path).unwrap()),
            String::new(),
        );
        file.seek(std::io::SeekFrom::Start(self.read_up_to))
            .unwrap();
        while file.read_line(&mut line).unwrap() > 0 && line.ends_with('\n') {
            self.read_up_to += line.len() as u64;
            let event = serde_json::from_str(&std::mem::take(&mut line)).ok();
            self.calls.extend(event.as_ref().map(Call::of));
        }
        self.calls.sort_by(|a, b| a.at.total_cmp(&b.at));
        &self.calls
    }
}

impl Call {
    fn of(event: &Value) -> Self {
        let text = |path: &str| {
            event
                .pointer(path)
                .and_then(Value::as_str)
                .map(String::from)
        };
        let at: Timestamp = text("/requestReceivedTimestamp").unwrap().parse().unwrap();
        let is_plimsoll = text("/user/username").is_some_and(|it| it.ends_with(SIDECAR));
        let resource = ["/objectRef/resource", "/objectRef/subresource"].map(text);
        let name = text("/responseObject/metadata/name").or(text("/objectRef/name"));
        Self {
            at: at.as_duration().as_secs_f64(),
            replica: is_plimsoll.then(|| {
                text("/user/extra/authentication.kubernetes.io~1credential-id/0").unwrap()
            }),
            verb: text("/verb").unwrap(),
            resource: resource.into_iter().flatten().collect::<Vec<_>>().join("/"),
            namespace: text("/objectRef/namespace").unwrap_or_default(),
            name: name.unwrap_or_default(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
            phase: text("/requestObject/status/phase").unwrap_or_default(),
            uri: text("/requestURI").unwrap(),
        }
    }

    /// Whether it was such a call, and succeeded.
    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.verb == verb && self.resource == resource && (200..300).contains(&self.code)
    }

    pub fn is_filtered(&self) -> bool {
        self.uri.contains("Selector=")
    }

    /// A real request, whatever its answer.
    pub fn is_eviction(&self) -> bool {
        self.resource == "pods/eviction" && !self.uri.contains("dryRun")
    }

    /// Other than renewing the Lease, and deleting each old PodMove once.
    pub fn is_write_by_plimsoll(&self) -> bool {
        self.replica.is_some()
            && !["list", "watch"].contains(&&*self.verb)
            && self.resource != "leases"
            && !self.is("delete", "podmoves")
    }

    /// For a pod, the Job or ReplicaSet that made it.
    pub fn owner(&self) -> &str {
        self.name.rsplit_once('-').map_or("", |it| it.0)
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let at = Timestamp::from_millisecond((self.at * 1e3) as i64).unwrap();
        let Self {
            verb,
            resource,
            namespace,
            name,
            code,
            ..
        } = self;
        write!(out, "{at} {verb} {resource} {namespace}/{name} ({code})")
    }
}
