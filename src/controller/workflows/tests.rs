use super::meter;
use super::progress::{Progress, Stall};
use super::run::{Ending, Run};
use crate::api::supplier::EdgeSupplier;
use crate::api::workflow::{Phase, Workflow};
use crate::api::yaml;
use crate::cluster::{Clock, convert};

const NOW: f64 = 9000.0;

/// The run took from half past midnight to half past one.
fn stored() -> (Workflow, Run, EdgeSupplier) {
    let documents = yaml::documents(include_str!("../../../tests/data/workflow-v1alpha1.yaml"));
    let (workflow, job, supplier) = serde_json::from_value(documents.unwrap().into()).unwrap();
    (
        workflow,
        Run::of(&job, Clock { scale: 1.0 }).unwrap(),
        supplier,
    )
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
