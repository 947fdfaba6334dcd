//! The Kubernetes API, as JSON.

use std::thread;

use kube::api::{ApiResource, GroupVersionKind};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::http::{CLIENT, send};
use super::wait_for;

pub const NODES: &str = "/api/v1/nodes";

pub fn pods_in(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

/// An administrator's client.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
}

impl Api {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url);
        CLIENT.request(method, url).bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        send(self.request(Method::GET, path)).json()
    }

    /// The object, if the server has it.
    pub fn find(&self, path: &str) -> Option<Value> {
        let reply = send(self.request(Method::GET, path));
        (reply.status == 200).then(|| reply.json())
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        send(self.request(Method::POST, path).json(body)).json()
    }

    /// Shows `is_wanted` each object and each change to one, until it returns false.
    pub fn watch(&self, collection: &str, mut is_wanted: impl FnMut(&Value) -> bool) {
        let mut version = "0".to_owned();
        // A busy server ends a watch that falls behind, so it is taken up again.
        super::http::RUNTIME.block_on(async {
            for _ in 0..100 {
                let path = format!("{collection}?watch=true&resourceVersion={version}");
                let request = self
                    .request(Method::GET, &path)
                    .timeout(super::PATIENCE * 4);
                let (mut reply, mut unread) = (request.send().await.unwrap(), Vec::new());
                while let Some(chunk) = reply.chunk().await.unwrap() {
                    unread.extend(chunk);
                    while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                        let event: Value = serde_json::from_slice(&unread[..end]).unwrap();
                        unread.drain(..=end);
                        let latest = event["object"]["metadata"]["resourceVersion"].as_str();
                        version = latest.unwrap_or_else(|| panic!("{event}")).into();
                        if !is_wanted(&event["object"]) {
                            return;
                        }
                    }
                }
            }
            panic!("the watch of {collection} keeps ending");
        });
    }

    /// Creates any object. A namespaced one must name its namespace.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.post(&collection_of(object), object)
    }

    pub fn create_all(&self, objects: &[Value]) {
        in_parallel(objects, |object| drop(self.create(object)));
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        let request = self.request(Method::PATCH, path);
        let request = request.header("content-type", "application/merge-patch+json");
        send(request.body(patch.to_string())).json()
    }

    /// Deletes an object or a collection, if it is there.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        let reply = send(self.request(Method::DELETE, path));
        assert!(matches!(reply.status, 200 | 202 | 404), "{reply:?}");
    }

    /// Creates the pods together, and returns the node that each is then bound to.
    #[track_caller]
    pub fn place_all(&self, pods: &[Value]) -> Vec<String> {
        self.create_all(pods);
        pods.iter().map(|pod| self.node_of(pod)).collect()
    }

    #[track_caller]
    pub fn place(&self, pod: &Value) -> String {
        self.create(pod);
        self.node_of(pod)
    }

    /// Waits for the pod to be bound.
    #[track_caller]
    pub fn node_of(&self, pod: &Value) -> String {
        let path = path_of(pod);
        wait_for(&format!("{path} to be bound"), || {
            Some(self.get(&path)["spec"]["nodeName"].as_str()?.to_owned())
        })
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), name_of(object))
}

pub fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let kind = GroupVersionKind::gvk("", "", object["kind"].as_str().unwrap());
    let plural = ApiResource::from_gvk(&kind).plural;
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

pub fn in_parallel<T: Sync>(items: &[T], act: impl Fn(&T) + Sync) {
    thread::scope(|scope| {
        for share in items.chunks(items.len().div_ceil(16).max(1)) {
            scope.spawn(|| share.iter().for_each(&act));
        }
    });
}
