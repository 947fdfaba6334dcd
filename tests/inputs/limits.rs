//! Input past a limit is refused, with the limit's name.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::{SUPPLIER, run};

const HEADER: &str = "time,pod,cpu,memory\n";

#[track_caller]
fn assert_refused(arguments: &str, name: &str, content: impl AsRef<[u8]>, cause: &str) {
    let files = [(name, content.as_ref()), ("s.yaml", SUPPLIER.as_bytes())];
    let run = run(arguments, &files);
    assert!(!run.is_success && run.text.contains(cause), "{}", run.text);
    assert!(run.text.len() < 4000, "{} bytes", run.text.len());
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[test]
fn a_small_trace_cannot_unfold_into_a_huge_one() {
    for endless in ["0,\"a\n", "\n"] {
        let mut gzip = GzEncoder::new(Vec::new(), Default::default());
        let text = format!("{HEADER}0,a,1,1\n{endless}{}", "\n".repeat(2 << 20));
        gzip.write_all(text.as_bytes()).unwrap();
        let cause = "after line 2, no row ends within 1 MiB";
        assert_refused(
            "simulate --trace t.gz",
            "t.gz",
            gzip.finish().unwrap(),
            cause,
        );
    }
    let sparse = HEADER.to_owned() + &lines(100, |pod| format!("0,{pod},1,1\n1999999,{pod},1,1"));
    let cause = "the gaps between 200 rows would fill 199999900 samples";
    assert_refused("simulate --trace t --step 1s", "t", sparse, cause);
    let years = format!("{HEADER}0,a,1,1\n300,a,1,1\n1e8,b,1,1");
    assert_refused("forecast --trace t", "t", years, "over the limit of 400");
    let blank = "\n".repeat(20_000);
    assert_refused(
        "simulate --trace day",
        "day/vm",
        blank,
        "over the limit of 10000 lines",
    );
}

#[test]
fn yaml_is_bounded_in_size_depth_and_aliases() {
    let tenfold = |level| {
        format!(
            "a{}: &a{0} [{}]",
            level + 1,
            format!("*a{level},").repeat(10)
        )
    };
    let aliases = "a0: &a0 x\n".to_owned() + &lines(12, tenfold);
    let long_aliases = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(1 << 20),
        "*a,".repeat(10_000)
    );
    for arguments in [
        "plan -f f",
        "simulate --fleet f",
        "record --out o --config f",
    ] {
        assert_refused(arguments, "f", "[".repeat(100_000), "f: ");
        assert_refused(arguments, "f", "- ".repeat(100), "nested more than 64 deep");
        assert_refused(arguments, "f", &aliases, "f: ");
        assert_refused(arguments, "f", &long_aliases, "over 64 MiB of text");
    }
    assert_refused(
        "simulate --fleet f",
        "f",
        " ".repeat(5 << 20),
        "larger than 4 MiB",
    );
}

#[test]
fn a_fleet_cannot_multiply_its_labels_without_bound() {
    let fleet = |labels: String| {
        format!("groups: [{{name: a, count: 100000, cpu: 1, memory: 1, labels: {{{labels}}}}}]")
    };
    let many = fleet(lines(11, |index| format!(" k{index}: v,")));
    assert_refused("simulate --fleet f", "f", many, "over 1000000 labels");
    let long = fleet(format!("k: {}", "v".repeat(318)));
    assert_refused("simulate --fleet f", "f", long, "longer than 317 bytes");
}

#[test]
fn a_plan_is_bounded_over_all_its_workflows() {
    let spec = "{tasks: [{name: a, duration: 1s, shards: 1000000}]}";
    let workflow = |it| format!("- {{kind: Workflow, metadata: {{name: w{it}}}, spec: {spec}}}");
    assert_refused(
        "plan -f s.yaml f",
        "f",
        lines(20, workflow),
        "the plan is over its limit",
    );
    assert_refused(
        "plan -f s.yaml f.txt",
        "f.txt",
        "1\n".repeat(200_001),
        "over 200000 jobs",
    );
    let namespaces = lines(257, |it| format!("<a xmlns:n{it}=\"u\">"));
    assert_refused(
        "plan -f s.yaml f.xml",
        "f.xml",
        namespaces,
        "over 256 XML namespaces",
    );
    let supplier = |it| format!("- {}", SUPPLIER.replace("name: s", &format!("name: s{it}")));
    assert_refused(
        "plan -f f",
        "f",
        lines(10_001, supplier),
        "at most 10000 EdgeSuppliers",
    );
    assert_refused(
        "plan -f s.yaml f.xml",
        "f.xml",
        "<a>".repeat(100_000),
        "f.xml: ",
    );
}

#[test]
fn flags_have_ranges() {
    for (arguments, cause) in [
        ("simulate --node-cpu 1e-300", "not from 1m to 1E"),
        ("simulate --node-memory 1e308", "not from 1m to 1E"),
        ("simulate --load NaN", "must be a share"),
        ("simulate --load 1e-300", "1 to 100000 nodes"),
        (
            "simulate --eviction-cost 500000000000y",
            "not from 0 to 10 years",
        ),
        ("simulate --metric-delay 0s", "above zero"),
        ("compare --seeds 101", "not in 1..=100"),
        ("forecast --held-out NaN", "from 0.05 to 0.9"),
        ("forecast --sum 1000000", "cannot sum"),
        ("plan -f s.yaml --deadline 11y", "not from 0 to 10 years"),
    ] {
        assert_refused(arguments, "f", "", cause);
    }
}

#[test]
fn a_failed_backtest_leaves_the_last_plot() {
    let trace = format!("{HEADER}0,a,1,1");
    let run = run(
        "forecast --trace t --plot p",
        &[("t", trace.as_bytes()), ("p", b"last")],
    );
    assert!(
        run.text.contains("a backtest needs 6 hours"),
        "{}",
        run.text
    );
    assert_eq!(run.file("p"), "last");
}
