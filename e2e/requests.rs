//! The extender's HTTP interface, called directly.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use serde_json::{Value, json};

use crate::harness::api::{NODES, name_of};
use crate::harness::objects::Manifest;
use crate::stage::{Stage, newcomer};

#[test]
fn answers_name_offered_nodes_only_in_the_form_asked() {
    let stage = Stage::new(4);
    // The best node is never offered.
    stage.load(&[("n-1", "1", "2"), ("n-2", "1", "7.5"), ("n-3", "1", "7.8")]);
    let node = |name: &&str| {
        let known = stage.cluster.api.find(&format!("{NODES}/{name}"));
        known.unwrap_or(json!({"metadata": {"name": name}}))
    };
    let offers: [&[&str]; 6] = [
        &["n-1", "n-2", "n-3"],
        &["n-3", "n-2"],
        &["n-3"],
        &["unheard-of", "n-3"],
        &["unheard-of"],
        &[],
    ];
    for offered in offers {
        let pod = newcomer("web").with("metadata.uid", "web");
        let nodes: Vec<Value> = offered.iter().map(node).collect();
        let by_name = json!({"Pod": pod, "Nodes": null, "NodeNames": offered});
        let whole = json!({"Pod": pod, "Nodes": {"items": nodes}, "NodeNames": null});
        let ask = |verb, request: &Value| stage.plimsoll.post(verb, request.to_string()).json();

        let (names, objects) = (ask("/filter", &by_name), ask("/filter", &whole));
        let passed = names["NodeNames"].as_array().unwrap();
        assert_eq!(passed.is_empty(), offered.is_empty(), "{names}");
        assert!(passed.iter().all(|name| offered.iter().any(|o| name == o)));
        let items = objects["Nodes"]["items"].as_array().unwrap();
        assert!(items.iter().all(|item| nodes.contains(item)), "{objects}");
        assert_eq!(items.iter().map(name_of).collect::<Vec<_>>(), *passed);
        for answer in [&names, &objects] {
            assert_eq!(answer["Error"].as_str().unwrap_or(""), "");
            for list in ["FailedNodes", "FailedAndUnresolvableNodes"] {
                let mut failed = answer[list].as_object().into_iter().flatten();
                assert!(failed.all(|(name, _)| offered.contains(&name.as_str())));
            }
        }

        for request in [&by_name, &whole] {
            let scores = ask("/prioritize", request);
            for score in scores.as_array().unwrap() {
                assert!(offered.iter().any(|name| score["Host"] == *name));
                assert!(score["Score"].as_u64().unwrap() <= 10, "{scores}");
            }
            assert_eq!(scores[0].is_null(), offered.is_empty());
        }
    }
}

/// The status line for a body of spaces. The server may hang up before all of it is sent.
fn status_for_body_of(mebibytes: usize, url: &str) -> String {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let length = mebibytes << 20;
    let headers = format!("content-type: application/json\r\ncontent-length: {length}");
    write!(
        stream,
        "POST /filter HTTP/1.1\r\nhost: test\r\n{headers}\r\n\r\n"
    )
    .unwrap();
    let mut sender = stream.try_clone().unwrap();
    thread::spawn(move || (0..mebibytes).try_for_each(|_| sender.write_all(&vec![b' '; 1 << 20])));
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    String::from_utf8_lossy(&status).into_owned()
}

#[test]
fn a_malformed_or_oversized_request_is_refused_and_harms_nothing() {
    let stage = Stage::new(2);
    stage.load(&[("n-0", "100m", "7.5"), ("n-1", "2", "1")]);
    let pod = newcomer("web").with("metadata.uid", "web");
    let valid = json!({"Pod": pod, "NodeNames": ["n-0", "n-1"]});
    let text = valid.to_string();
    let bodies = [
        Vec::new(),
        b"not json".to_vec(),
        b"\xff\xfe{}".to_vec(),
        b"{}".to_vec(),
        b"null".to_vec(),
        text[..text.len() / 2].into(),
        "[".repeat(100_000).into(),
        format!(r#"{{"Pod":{{"spec":{}"#, r#"{"a":"#.repeat(100_000)).into(),
        valid.clone().with("Pod", Value::Null).to_string().into(),
        valid.clone().with("NodeNames", "n-0").to_string().into(),
        valid
            .clone()
            .with("Pod.spec.containers", 7)
            .to_string()
            .into(),
    ];
    for verb in ["/filter", "/prioritize"] {
        for body in &bodies {
            let reply = stage.plimsoll.post(verb, body.clone());
            let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
            assert!((400..500).contains(&reply.status), "{reply:?} for {start}");
        }
    }
    assert_eq!(status_for_body_of(65, &stage.plimsoll.url), "HTTP/1.1 413");

    let refused = stage
        .plimsoll
        .metric("extender_requests_total", &["refused"]);
    assert!(refused >= 2.0 * bodies.len() as f64);
    assert!(stage.statuses().iter().all(|node| node["pods"] == 1));
    assert_eq!(stage.place(&newcomer("after")), "n-1");
}
