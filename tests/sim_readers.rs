//! Trace and fleet files, as they are published, saved and mistyped.

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use plimsoll::engine::model::{GIB, MIB, PowerModel, Resources};
use plimsoll::sim::fleet::Fleet;
use plimsoll::sim::trace::{Options, Recording, Trace, usage};
use tempfile::TempDir;

const HEADER: &str = "time,pod,workload,cpu,memory,cpu_request,memory_request";
const BITBRAINS_HEADER: &str = "Timestamp [ms];\tCPU cores;\tCPU capacity provisioned [MHZ];\tCPU usage [MHZ];\tCPU usage [%];\tMemory capacity provisioned [KB];\tMemory usage [KB]\n";

fn folder<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn read(path: &Path) -> Result<Trace, String> {
    let options = Options {
        pod_lifetime: 0.0,
        ..Options::default()
    };
    Trace::read(path, &options).map_err(|error| format!("{error:#}"))
}

fn read_file(name: &str, content: impl AsRef<[u8]>) -> Result<Trace, String> {
    read(&folder(&[(name, content)]).path().join(name))
}

fn read_rows(rows: &str) -> Result<Trace, String> {
    read_file("t.csv", format!("{HEADER}\n{rows}"))
}

fn cpu(trace: &Trace, pod: usize) -> Vec<f64> {
    trace.pods[pod]
        .demand
        .iter()
        .map(|demand| demand.cpu)
        .collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, String>, expected: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn a_pod_lives_from_its_first_row_to_a_step_past_its_last() {
    let rows = "1000,a,web,1,64Mi,500m,128Mi\n1060,a,web,2,64Mi,1,1Gi\n1240,a,web,3,64Mi,1,1Gi\n1120,b,,250m,0,,\n";
    let trace = read_rows(rows).unwrap();
    assert_eq!((trace.step, trace.steps), (60.0, 5));
    assert_eq!(cpu(&trace, 0), [1.0, 2.0, 2.0, 2.0, 3.0]);
    assert_eq!(trace.pods[0].requests, Resources::new(0.5, 128.0 * MIB));
    let b = &trace.pods[1];
    assert_eq!(
        (b.start, b.end(), &*b.workload, b.requests),
        (2, 3, "b", Resources::ZERO)
    );
}

#[test]
fn jitter_does_not_move_the_step() {
    let row = |step: i32| format!("{},a,a,{step},0,0,0\n", step * 300 + step * 7 % 5 - 2);
    let trace = read_rows(&(0..400).map(row).collect::<String>()).unwrap();
    assert_eq!(trace.step, 300.0);
    assert_eq!(cpu(&trace, 0), (0..400).map(f64::from).collect::<Vec<_>>());
}

#[test]
fn later_rows_cannot_change_the_step_and_are_averaged_with_a_note() {
    let times = (0..20)
        .map(|step| step * 300)
        .chain((0..100).map(|n| 5900 + n * 100));
    let rows: String = times.map(|time| format!("{time},a,{time},1\n")).collect();
    let files = folder(&[("t.csv", format!("time,pod,cpu,memory\n{rows}"))]);
    let recording = Recording::read(&files.path().join("t.csv"), None).unwrap();
    let trace = recording.trace(&Options::default());
    assert_eq!((trace.step, cpu(&trace, 0)[20]), (300.0, 6000.0));
    assert_eq!(trace.pods[0].requests, trace.pods[0].demand[0]);
    let notes = recording.notes.join("\n");
    for expected in [
        "no workload column",
        "no cpu_request column",
        "66 rows share a step of 300 s",
    ] {
        assert!(notes.contains(expected), "{notes}");
    }
}

#[test]
fn every_way_of_saving_a_trace_gives_the_same_one() {
    let clean = fs::read_to_string("examples/trace.csv").unwrap();
    let expected = read_file("t.csv", &clean).unwrap();
    let rows: Vec<&str> = clean.lines().skip(1).collect();
    let with_rows = |rows: Vec<String>| format!("{HEADER}\n{}", rows.join("\n"));
    let dated = |format: &str| {
        let row = |row: &&str| {
            let (seconds, rest) = row.split_once(',').unwrap();
            let time =
                jiff::Timestamp::from_second(1_740_870_000 + seconds.parse::<i64>().unwrap());
            format!("{},{rest}", time.unwrap().strftime(format))
        };
        with_rows(rows.iter().map(row).collect())
    };
    let each_line =
        |change: fn(&str) -> String| clean.lines().map(|line| change(line) + "\n").collect();
    let texts: [(&str, String); 14] = [
        (
            "Windows",
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        ),
        ("old Mac", clean.replace('\n', "\r")),
        ("tabs", clean.replace(',', "\t")),
        ("decimal commas", clean.replace(',', ";").replace('.', ",")),
        ("spaces", clean.replace(',', " , ")),
        (
            "title and empty rows",
            format!("Usage, March\n\n{},,,,,,\n", clean.replace('\n', "\n\n")),
        ),
        (
            "headings",
            clean.replace(
                HEADER,
                "Time,POD,Workload,CPU,Memory,CPU Request,memoryRequest",
            ),
        ),
        (
            "quotes",
            each_line(|line| format!("\"{}\"", line.replace(',', "\",\""))),
        ),
        (
            "columns reversed",
            each_line(|line| line.rsplit(',').collect::<Vec<_>>().join(",")),
        ),
        (
            "rows reversed",
            with_rows(rows.iter().rev().map(|&row| row.into()).collect()),
        ),
        ("joined to itself", clean.repeat(2)),
        ("RFC 3339", dated("%Y-%m-%dT%H:%M:%S+02:00")),
        ("local time", dated("%Y-%m-%d %H:%M")),
        ("German dates", dated("%d.%m.%Y %H:%M:%S")),
    ];
    for (form, text) in texts {
        assert!(read_file("t.csv", text).expect(form) == expected, "{form}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(read_file("t.csv", utf16).unwrap(), expected);
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(clean.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    assert_eq!(read_file("t.csv.gz", &gzip).unwrap(), expected);
    assert_fails(read_file("t.csv.gz", &gzip[..gzip.len() - 9]), "t.csv.gz: ");
}

#[test]
fn grouped_digits_are_read_where_they_have_one_meaning() {
    let trace = read_rows("0,a,a,\"0,250\",\"67,108,864\",\"1,5\",\"1.048.576,0\"").unwrap();
    assert_eq!(trace.pods[0].demand[0], Resources::new(0.25, 64.0 * MIB));
    assert_eq!(trace.pods[0].requests, Resources::new(1.5, MIB));
}

#[test]
fn a_mark_before_three_digits_is_judged_by_the_rest_of_its_file() {
    let first_cpu = |separator: &str, cells: [&str; 2]| {
        let text = format!(
            "time;pod;cpu;memory\n0;a;{};1\n300;a;{};1",
            cells[0], cells[1]
        );
        read_file("t.csv", text.replace(';', separator)).map(|trace| cpu(&trace, 0)[0])
    };
    for (separator, cells) in [
        (",", ["1.200", "1"]),
        ("\t", ["1.200", "1"]),
        (";", ["1.200", "0.250"]),
        (";", ["1.200", "1.670E1"]),
        (";", ["1,200", "1"]),
        (";", ["1,200", "1.048.576"]),
    ] {
        assert_eq!(first_cpu(separator, cells), Ok(1.2), "{cells:?}");
    }
    for (separator, cells) in [
        (";", ["1.200", "1"]),
        (";", ["1.200", "0,25"]),
        ("\t", ["1.200", "0,25"]),
        ("\t", ["1.200", "1.048.576"]),
        (";", ["1,200", "0.25"]),
    ] {
        let expected = format!(
            "line 2, column 3 (cpu): {:?} could mean 1.200 or 1200",
            cells[0]
        );
        assert_fails(first_cpu(separator, cells), &expected);
    }
}

#[test]
fn a_stored_recording_keeps_its_meaning() {
    let path = Path::new("tests/data/trace-v1.csv");
    let trace = read(path).unwrap();
    let [db, web] = &trace.pods[..] else {
        panic!("{trace:?}")
    };
    assert_eq!((trace.step, cpu(&trace, 0)), (300.0, vec![0.5, 0.75]));
    assert_eq!(db.requests, Resources::new(0.25, GIB));
    assert_eq!(
        (&*web.workload, web.start, web.requests, web.demand[0]),
        (
            "shop/Deployment/web",
            1,
            Resources::ZERO,
            Resources::new(3.0, GIB)
        )
    );
    let (series, notes) = usage::read(Some(path)).unwrap();
    assert_eq!(
        [&series[1].network, &series[1].disk],
        [&[1000.0, 3000.0], &[20.0; 2]]
    );
    assert!(series[0].network.is_empty() && notes.is_empty());
}

#[test]
fn a_bad_cell_names_its_file_line_and_column() {
    for (row, expected) in [
        (
            "300,a,web,lots,1,1,1",
            ", column 4 (cpu): \"lots\" is not a Kubernetes quantity",
        ),
        (
            "300,a,web,1,-1Gi,1,1",
            ", column 5 (memory): \"-1Gi\" is negative",
        ),
        ("300,a,web,1", ", column 5 (memory): the cell is empty"),
        (
            "300,a,web,1,1,NaN,1",
            ", column 6 (cpu_request): \"NaN\" is not",
        ),
        (
            "300,a,web,\"1,250\",1,1,1",
            ", column 4 (cpu): \"1,250\" could mean 1.250 or 1250",
        ),
        (
            "\"1,200\",a,web,1,1,1,1",
            ", column 1 (time): \"1,200\" could mean",
        ),
        (
            "300,a,db,1,1,1,1",
            ", column 3 (workload): pod \"a\" belongs to \"web\" on line 3",
        ),
        (
            "300,a\0,web,1,1,1,1",
            ", column 2 (pod): \"a\\0\" holds a control character",
        ),
        (
            "1/2/2025 10:00,a,web,1,1,1,1",
            ", column 1 (time): \"1/2/2025 10:00\" does not show which is the day",
        ),
        (
            "1740870000000,a,web,1,1,1,1",
            ", column 1 (time): \"1740870000000\" is too large for seconds",
        ),
        ("300,a,web,0,5,1,1,1", ": 8 cells, but the header has 7"),
        ("300,a,web,1,1,1,\"1\n600,a,web,1,1,1,1", ": a quote opens"),
    ] {
        for line_end in ["\n", "\r\n"] {
            let text = format!("Title\n{HEADER}\n0,a,web,1,1,1,1\n\n{row}").replace('\n', line_end);
            assert_fails(
                read_file("t.csv", text),
                &format!("t.csv: line 5{expected}"),
            );
        }
    }
}

#[test]
fn traces_that_make_no_sense_are_refused() {
    assert_fails(read_rows(""), "no rows");
    assert_fails(
        read_file("t.csv", "time,pod,cpu,mem\n"),
        "line 1: the header has no column \"memory\"",
    );
    assert_fails(
        read_file("t.csv", "time,pod,cpu,memory,CPU\n"),
        "two columns are named \"cpu\"",
    );
    assert_fails(
        read_rows("0,a,a,1,1,1,1\n0,a,a,2,1,1,1"),
        "lines 2 and 3 give pod \"a\" different values",
    );
    assert_fails(
        read_rows("0,a,a,1,1,1,1\n60,a,a,1,1,1,1\n9e9,a,a,1,1,1,1"),
        "over the limit",
    );
    assert_fails(
        read_rows("45717.0,a,a,1,1,1,1\n45717.003,a,a,1,1,1,1"),
        "is time in seconds?",
    );
    assert_fails(read_rows(&"x".repeat(200_000)), "longer than 64 KiB");
    assert_fails(read(folder(&[("README", "")]).path()), "holds no samples");
    assert_fails(
        read(folder(&[("day/host", "1\n\nx\n")]).path()),
        "host: line 3, column 1: \"x\"",
    );
}

#[test]
fn planetlab_types_follow_name_order_and_days_join() {
    let day = "50\n".repeat(288);
    let names = [
        "1/a",
        "1/b",
        "1/c",
        "1/d",
        "2/d",
        "2/e",
        "README.md",
        "1/.DS_Store",
    ];
    let trace = read(folder(&names.map(|name| (name, &day))).path()).unwrap();
    let pods = trace.pods.iter().map(|p| {
        (
            &*p.workload,
            p.start,
            p.end(),
            p.demand[p.demand.len() - 1].cpu,
        )
    });
    let expected = [
        ("a", 0, 288, 1.25),
        ("b", 0, 288, 1.0),
        ("c", 0, 288, 0.5),
        ("d", 0, 576, 0.25),
        ("e", 288, 576, 1.0),
    ];
    assert_eq!(pods.collect::<Vec<_>>(), expected);
    assert_eq!(trace.pods[0].requests, Resources::new(0.25, 0.0));
}

#[test]
fn google_days_join_in_numeric_order() {
    let (ninth, tenth) = ("25 150\n".repeat(288), "50 10\r\n".to_owned());
    let trace = read(folder(&[("GCD/vm_7_10", tenth), ("GCD/vm_7_9", ninth)]).path()).unwrap();
    assert_eq!((trace.steps, &*trace.pods[0].workload), (289, "job-7"));
    assert_eq!(trace.pods[0].demand[0], Resources::new(1.0, 12.0 * GIB));
    assert_eq!(cpu(&trace, 0)[288], 2.0);
}

#[test]
fn bitbrains_quirks_are_absorbed() {
    let row = |time: u32, size: u32, mhz: u32| {
        format!(
            "{};\t2;\t{size};\t{mhz};\t0;\t1.048576E7;\t1024.0\n",
            1_375_308_176 + time
        )
    };
    // Jitter, a repeated time, a gap, a row with no capacity, and use above capacity.
    let august = [
        row(0, 5200, 2600),
        row(301, 5200, 1300),
        row(301, 5200, 3900),
        row(1199, 0, 0),
    ];
    let files = folder(&[
        (
            "rnd/2013-8/1.csv",
            BITBRAINS_HEADER.to_owned() + &august.concat(),
        ),
        (
            "rnd/2013-9/1.csv",
            BITBRAINS_HEADER.to_owned() + &row(1500, 83_200, 104_000),
        ),
        ("rnd/2013-8/2.csv", BITBRAINS_HEADER.to_owned()),
    ]);
    let trace = read(files.path()).unwrap();
    assert_eq!(trace.pods.len(), 1);
    assert_eq!(cpu(&trace, 0), [1.0, 1.0, 1.0, 1.0, 0.0, 40.0]);
    assert_eq!(trace.pods[0].demand[0].memory, MIB);

    let restarting = Options {
        pod_lifetime: 1.0,
        ..Options::default()
    };
    let pods = Trace::read(files.path(), &restarting).unwrap().pods;
    let requests: Vec<_> = pods
        .iter()
        .map(|pod| (pod.requests.cpu, pod.requests.memory))
        .collect();
    assert_eq!(
        requests,
        [0.4, 0.4, 0.4, 0.4, 0.4, 2.0].map(|cpu| (cpu, GIB))
    );
}

fn fleet(text: &str) -> Result<Fleet, String> {
    let files = folder(&[("fleet.yaml", text)]);
    Fleet::load(files.path().join("fleet.yaml").to_str().unwrap())
        .map_err(|error| format!("{error:#}"))
}

#[test]
fn fleet_groups_take_turns_and_deal_out_zones() {
    let json = r#"{"groups": [
        {"name": "a", "count": 3, "cpu": 1.5, "memory": "2Gi", "zones": ["x", "y"]},
        {"name": "b", "count": 1, "cpu": "500m", "memory": 1024, "power": {"idle": 1, "max": 2}}]}"#;
    let nodes = fleet(json).unwrap().nodes;
    let summary: Vec<_> = nodes
        .iter()
        .map(|n| (&*n.name, n.capacity.cpu, n.zone.as_deref()))
        .collect();
    assert_eq!(
        summary,
        [
            ("a-0", 1.5, Some("x")),
            ("b-0", 0.5, None),
            ("a-1", 1.5, Some("y")),
            ("a-2", 1.5, Some("x"))
        ]
    );
    let larger = fleet(json).unwrap().resized(6).nodes;
    assert_eq!(larger[..4], nodes);
    assert_eq!([&larger[4].name, &larger[5].name], ["a-3", "b-1"]);
    assert_eq!(
        nodes[1].power,
        PowerModel::Cubic {
            idle: 1.0,
            max: 2.0
        }
    );
    for (name, nodes) in [("demo", 12), ("ivpfs-30", 30)] {
        assert_eq!(Fleet::load(name).unwrap().nodes.len(), nodes);
    }
}

#[test]
fn a_bad_fleet_names_the_cause() {
    for (group, expected) in [
        (
            "count: 1, cpu: 0, memory: 1Gi",
            "fleet.yaml: group \"a\": cpu: 0 is not from 1m to 1E",
        ),
        (
            "count: 1, cpu: 1, memory: 1GB",
            "group \"a\": memory: \"1GB\" is not",
        ),
        (
            "count: 1, cpu: 1, memory: 1, zone: x",
            "unknown field `zone`",
        ),
        (
            "count: 1, cpu: 1, memory: 1, power: {idle: 9, max: 1}",
            "power: give either",
        ),
        ("count: 4000000000, cpu: 1, memory: 1", "1 to 100000 nodes"),
    ] {
        assert_fails(fleet(&format!("groups: [{{name: a, {group}}}]")), expected);
    }
}
