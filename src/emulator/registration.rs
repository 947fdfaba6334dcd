//! Tells the API server where the emulated metrics.k8s.io is.

use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::PostParams;
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{EMULATED, delete_now, refuse_foreign};

const API_SERVICE: &str = "v1beta1.metrics.k8s.io";
const PROBE_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Serialize)]
pub struct ServicePort {
    namespace: String,
    name: String,
    port: u16,
}

impl FromStr for ServicePort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (namespace, rest) = text.split_once('/')?;
            let (name, port) = rest.split_once(':')?;
            Some(Self {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                port: port.parse().ok()?,
            })
        };
        parse().ok_or("expected NAMESPACE/NAME:PORT")
    }
}

pub struct Registration {
    api_service: Claim<APIService>,
    loopback_service: Option<Claim<Service>>,
}

impl Registration {
    pub fn new(client: Client, port: u16, service: Option<ServicePort>) -> Self {
        let loopback = ServicePort {
            namespace: "kube-system".to_owned(),
            name: "plimsoll-emulator".to_owned(),
            port,
        };
        let loopback_service = service.is_none().then(|| {
            let api = Api::namespaced(client.clone(), &loopback.namespace);
            let spec = json!({"type": "ExternalName", "externalName": "localhost"});
            Claim::new(api, &loopback.name, spec)
        });
        let spec = json!({
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": true,
            "service": service.unwrap_or(loopback),
        });
        Self {
            api_service: Claim::new(Api::all(client), API_SERVICE, spec),
            loopback_service,
        }
    }

    /// Fails if the cluster has a metrics API of its own.
    pub async fn check(&self) -> anyhow::Result<()> {
        if let Some(service) = &self.loopback_service {
            service.earlier().await?;
        }
        self.api_service.earlier().await.map(drop)
    }

    pub async fn create(&self) -> anyhow::Result<()> {
        if let Some(service) = &self.loopback_service {
            service.create().await?;
        }
        self.api_service.create().await?;
        tokio::time::sleep(PROBE_TIME).await;
        if let Ok(registered) = self.api_service.api.get(API_SERVICE).await {
            let conditions = registered.status.and_then(|status| status.conditions);
            for failed in conditions.iter().flatten().filter(|c| c.status != "True") {
                tracing::warn!(
                    cause = failed.message,
                    "the API server cannot reach the metrics API; see --listen and --service"
                );
            }
        }
        Ok(())
    }

    pub async fn remove(&self) -> anyhow::Result<()> {
        self.api_service.remove().await?;
        match &self.loopback_service {
            Some(service) => service.remove().await,
            None => Ok(()),
        }
    }
}

/// An object that this run makes, or takes over from an earlier run.
struct Claim<K> {
    api: Api<K>,
    name: String,
    spec: Value,
    held_uid: Mutex<Option<String>>,
}

impl<K> Claim<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    fn new(api: Api<K>, name: &str, spec: Value) -> Self {
        Self {
            api,
            name: name.to_owned(),
            spec,
            held_uid: Mutex::new(None),
        }
    }

    fn failed_to(&self, verb: &str) -> String {
        format!("cannot {verb} {} {}", K::kind(&()), self.name)
    }

    async fn earlier(&self) -> anyhow::Result<Option<K>> {
        let found = self.api.get_opt(&self.name).await;
        let found = found.with_context(|| self.failed_to("read"))?;
        found.iter().try_for_each(refuse_foreign)?;
        Ok(found)
    }

    async fn create(&self) -> anyhow::Result<()> {
        // A new UID keeps an earlier run that is still ending from removing ours.
        if let Some(earlier) = self.earlier().await? {
            let deleted = delete_now(&self.api, &self.name, earlier.uid()).await;
            deleted.with_context(|| self.failed_to("replace"))?;
        }
        let metadata = json!({"name": self.name, "labels": {EMULATED: "true"}});
        let object = serde_json::from_value(json!({"metadata": metadata, "spec": self.spec}))?;
        let made = self.api.create(&PostParams::default(), &object).await;
        *self.held_uid.lock() = made.with_context(|| self.failed_to("create"))?.uid();
        Ok(())
    }

    async fn remove(&self) -> anyhow::Result<()> {
        let Some(uid) = self.held_uid.lock().take() else {
            return Ok(());
        };
        let deleted = delete_now(&self.api, &self.name, Some(uid)).await;
        deleted.with_context(|| self.failed_to("delete"))
    }
}
