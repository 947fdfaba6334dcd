use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::runtime::watcher::Event;

use super::cache::{Cache, Change};
use super::progress::{Progress, Stall};
use super::round::{Memory, Retry, Round, Writes};
use super::run::{Ending, Run, TERMS};
use super::writes::applied;
use super::{Waits, meter};
use crate::api::supplier::EdgeSupplier;
use crate::api::workflow::{Phase, Workflow, WorkflowStatus};
use crate::api::yaml;
use crate::cluster::{Clock, Live, convert};
use crate::engine::batch::{Planner, Solver};
use crate::engine::model::{GIB, Node, Resources};
use crate::engine::{Engine, Settings};

const NOW: f64 = 9000.0;
const CLOCK: Clock = Clock { scale: 1.0 };

/// The Job took from half past midnight to half past one.
fn objects() -> (Workflow, Job, EdgeSupplier) {
    let documents = yaml::documents(include_str!("../../../tests/data/workflow-v1alpha1.yaml"));
    serde_json::from_value(documents.unwrap().into()).unwrap()
}

fn stored() -> (Workflow, Run, EdgeSupplier) {
    let (workflow, job, supplier) = objects();
    (workflow, Run::of(&job, CLOCK).unwrap(), supplier)
}

/// Counts the run and stores the status. Returns whether its Job is to be deleted.
fn count(workflow: &mut Workflow, run: &Run, is_stalled: bool) -> bool {
    let stall = || Stall {
        reason: "NodeLost",
        message: String::new(),
        is_fault_of_task: false,
    };
    let mut progress = Progress::stored(workflow);
    progress.count(&[run], NOW, |_| is_stalled.then(stall));
    let (status, is_unwanted) = (progress.status, !progress.unwanted.is_empty());
    workflow.status = Some(status);
    is_unwanted
}

#[test]
fn an_outcome_is_charged_once_however_often_it_is_read() {
    for (ending, phase, progress) in [
        (Ending::Succeeded, Phase::Running, "2/3"),
        (Ending::Disrupted, Phase::Running, "1/3"),
        (Ending::Failed, Phase::Failed, "1/3"),
    ] {
        let (mut workflow, mut run, _) = stored();
        (run.ending, run.pod.started) = (Some((ending, 5400.0)), Some(1800.0));
        for _ in 0..2 {
            count(&mut workflow, &run, false);
            let status = workflow.status.as_ref().unwrap();
            // One more core-hour at 2, and one more period at 10.
            assert_eq!(
                (status.cost, status.phase, status.progress.as_str()),
                (26.0, phase, progress)
            );
        }
    }
}

#[test]
fn a_stalled_job_is_deleted_only_once_the_stored_status_has_given_it_up() {
    let (mut workflow, mut run, _) = stored();
    run.ending = None;
    assert!(!count(&mut workflow, &run, true));
    assert!(count(&mut workflow, &run, false));
    assert_eq!(workflow.status.unwrap().cost, 14.0, "it never started");
}

#[test]
fn a_bill_is_the_same_in_one_step_as_in_many() {
    let (_, run, object) = stored();
    let mut supplier = convert::batch::supplier("harbour", &object.spec).unwrap();
    let start = object.status.unwrap().bill;
    let extend = |bill, until| meter::extend(bill, &supplier, &[&run], until);
    let at_once = extend(start, NOW);
    assert_eq!(
        at_once,
        [2700.0, 3600.0, 3600.0, 900.0, 4500.0, 5400.0, NOW]
            .into_iter()
            .fold(start, extend)
    );
    assert_eq!(
        (at_once.cost, at_once.complaints, at_once.earlier_complaints),
        (26.0, 0.25, Some(1.25))
    );

    meter::brief(&mut supplier, &at_once, 6000.0);
    let now = supplier.past[supplier.period_at(0.0)];
    assert_eq!(
        (now.bookings, now.complaints, supplier.start_of(2)),
        (1, 0.25, 1200.0)
    );
}

/// A controller that knows these objects and one node.
struct Desk {
    cache: Cache,
    memory: Memory,
}

impl Desk {
    fn new(workflow: Workflow, jobs: impl IntoIterator<Item = Event<Job>>) -> Self {
        let (mut cache, memory) = <(Cache, Memory)>::default();
        cache.apply(Change::Workflow(applied(workflow)), CLOCK);
        cache.apply(Change::Supplier(applied(objects().2)), CLOCK);
        for event in jobs {
            cache.apply(Change::Job(Box::new(event)), CLOCK);
        }
        Self { cache, memory }
    }

    fn decide(&mut self, now: f64) -> Writes {
        let mut engine = Engine::new(Settings::default());
        engine.set_node(Node::new("a", Resources::new(8.0, 32.0 * GIB)), 0.0);
        let round = Round {
            cache: &self.cache,
            live: &Live::new(engine, CLOCK).unwrap(),
            planner: &Planner::new(Solver::Auto, 0).unwrap(),
            scheduler: "plimsoll",
            waits: &Waits::new(CLOCK, Duration::from_secs(15)),
            now,
        };
        round.decide(&mut self.memory)
    }

    fn status_at(&mut self, now: f64) -> WorkflowStatus {
        self.decide(now).workflows.remove(0).0.status.unwrap()
    }

    /// The status after rounds from `NOW` on, for longer than a pod may stay Pending.
    fn status_after_watching(&mut self) -> WorkflowStatus {
        (0..6).for_each(|minute| drop(self.decide(NOW + 60.0 * f64::from(minute))));
        self.status_at(NOW + 360.0)
    }
}

/// The Job of that attempt at shard 1, whose pod has no node.
fn pending(attempt: u32) -> Event<Job> {
    let mut job = objects().1;
    let terms = job
        .metadata
        .annotations
        .as_mut()
        .unwrap()
        .get_mut(TERMS)
        .unwrap();
    *terms = terms.replace(r#""attempt":1"#, &format!(r#""attempt":{attempt}"#));
    Event::Apply(Job {
        status: None,
        ..job
    })
}

#[test]
fn a_job_that_is_cleaned_up_before_its_outcome_is_stored_does_not_run_again() {
    let (workflow, job, _) = objects();
    let mut writes =
        Desk::new(workflow, [Event::Apply(job.clone()), Event::Delete(job)]).decide(NOW);
    assert_eq!(writes.workflows.remove(0).0.status.unwrap().progress, "2/3");
    let names: Vec<_> = writes
        .jobs
        .into_iter()
        .filter_map(|it| it.metadata.name)
        .collect();
    assert!(names.len() == 1 && names[0].ends_with("-2-0"), "{names:?}");
}

#[test]
fn an_outage_does_not_count_against_a_pending_shard() {
    let mut desk = Desk::new(objects().0, [pending(1)]);
    let attempts = |status: WorkflowStatus| status.tasks["train"].reruns["1"].attempts;
    // Two hours have passed since the Job was made, with no round.
    let writes = desk.decide(NOW);
    assert!(writes.workflows.iter().all(|it| it.1.is_empty()));
    assert_eq!(attempts(desk.status_after_watching()), 2);
}

#[test]
fn a_shard_that_is_never_placed_fails_its_workflow_in_the_end() {
    for (attempt, phase) in [(7, Phase::Running), (8, Phase::Failed)] {
        let status = Desk::new(objects().0, [pending(attempt)]).status_after_watching();
        assert_eq!(status.phase, phase, "{}", status.message);
    }
}

#[test]
fn a_bad_edit_stops_no_job_and_hides_no_cost() {
    let (mut workflow, job, _) = objects();
    workflow.spec.tasks[0].depends_on = Some(vec!["typo".into()]);
    let status = Desk::new(workflow.clone(), [Event::Apply(job)]).status_at(NOW);
    assert_eq!((status.phase, status.cost), (Phase::Invalid, 26.0));

    workflow.spec.tasks[0].name = "renamed".into();
    assert!(
        Desk::new(workflow, [pending(1)])
            .decide(NOW)
            .unwanted
            .is_empty()
    );
}

#[test]
fn a_job_that_the_api_server_finds_invalid_is_tried_again_only_after_an_edit() {
    for (generation, phase, jobs) in [(1, Phase::Invalid, 0), (2, Phase::Running, 2)] {
        let mut workflow = objects().0;
        workflow.metadata.generation = Some(generation);
        let mut desk = Desk::new(workflow, []);
        let rebuff = ("cannot create a Job".into(), Retry::AfterEditOf(Some(1)));
        desk.memory.rebuffs.insert("w1".into(), rebuff);
        assert_eq!(
            (desk.decide(NOW).jobs.len(), desk.status_at(NOW).phase),
            (jobs, phase)
        );
    }
}

#[test]
fn nothing_is_decided_while_any_watch_lists_anew() {
    let mut cache = Cache::default();
    let lists: [fn(bool) -> Change; 4] = [
        |is_done| Change::Workflow(list_event(is_done)),
        |is_done| Change::Supplier(list_event(is_done)),
        |is_done| Change::Job(list_event(is_done)),
        |is_done| Change::Pod(list_event(is_done)),
    ];
    lists.iter().for_each(|list| cache.apply(list(true), CLOCK));
    for list in lists {
        assert!(cache.is_whole());
        cache.apply(list(false), CLOCK);
        assert!(!cache.is_whole());
        cache.apply(list(true), CLOCK);
    }
}

fn list_event<K>(is_done: bool) -> Box<Event<K>> {
    Box::new(if is_done {
        Event::InitDone
    } else {
        Event::Init
    })
}
