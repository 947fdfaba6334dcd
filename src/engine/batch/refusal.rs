//! Why a workflow is not in a plan.

use super::problem::{INSTANT, Problem};
use crate::engine::model::{GIB, Seconds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NoSupplier,
    Insecure,
    TooLarge {
        task: usize,
    },
    TooSlow {
        least: Seconds,
    },
    NoRoom,
    OverCap {
        cost: f64,
    },
    Unprofitable {
        cost: f64,
    },
    /// All that an exact solver can say.
    Outbid,
}

impl Refusal {
    /// What rules the workflow out, whatever else is planned.
    pub fn foreseen(problem: &Problem, index: usize) -> Option<Self> {
        let workflow = &problem.workflows[index];
        let usable = || (problem.suppliers.iter().enumerate()).filter(|it| it.1.capacity.cpu > 0.0);
        let trusted = || {
            usable()
                .filter(|it| workflow.trusts(it.0, it.1))
                .map(|it| it.1)
        };
        if usable().next().is_none() {
            return Some(Self::NoSupplier);
        }
        if usable().all(|it| it.1.security < workflow.security) {
            return Some(Self::Insecure);
        }
        let is_too_large = |task: &super::Task| {
            task.shards > 0 && !trusted().any(|it| it.has_room_for(task.request))
        };
        if let Some(task) = workflow.tasks.iter().position(is_too_large) {
            return Some(Self::TooLarge { task });
        }
        let least =
            workflow.tasks.critical_path() / trusted().fold(0.0, |most, it| it.speed.max(most));
        (workflow.is_optional() && least > workflow.deadline + INSTANT)
            .then_some(Self::TooSlow { least })
    }

    /// One word, for conditions and events.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoSupplier => "NoSupplier",
            Self::Insecure => "NoSecureSupplier",
            Self::TooLarge { .. } => "ShardTooLarge",
            Self::TooSlow { .. } => "DeadlineTooSoon",
            Self::NoRoom => "NoRoom",
            Self::OverCap { .. } => "OverSpendingCap",
            Self::Unprofitable { .. } => "Unprofitable",
            Self::Outbid => "Outbid",
        }
    }

    pub fn describe(self, problem: &Problem, index: usize) -> String {
        let workflow = &problem.workflows[index];
        match self {
            Self::NoSupplier => "there is no supplier with any capacity".into(),
            Self::Insecure => format!(
                "no supplier has a security of {} or more",
                workflow.security
            ),
            Self::TooLarge { task } => {
                let task = &workflow.tasks[task];
                format!(
                    "a shard of task {} needs {} cpu and {:.2}Gi of memory, and no supplier that it may use has room for one",
                    task.name,
                    task.request.cpu,
                    task.request.memory / GIB
                )
            }
            Self::TooSlow { least } => {
                format!(
                    "its deadline is too soon: it takes at least {least:.1}s on the fastest supplier"
                )
            }
            Self::NoRoom => {
                "too little capacity or complaint budget is left before its deadline".into()
            }
            Self::Outbid => "the plan earns more without it".into(),
            Self::OverCap { cost } => {
                format!("it would cost {cost:.2}, which is over its spending cap")
            }
            Self::Unprofitable { cost } => format!(
                "it would cost {cost:.2}, and its payment is {:.2}",
                workflow.payment.unwrap_or(0.0)
            ),
        }
    }
}
