//! `plimsoll reproduce`: one file a paper.

mod dpso_ga;
mod edge_suppliers;
mod failure_migration;
mod granular_consolidation;
mod task_scheduling;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Paper {
    /// Priced services over edge sites: DQN, greedy, random and the MILP's bound
    EdgeSuppliers(edge_suppliers::EdgeSuppliers),
    /// Independent tasks against their lower bound, and Dyna-Q+ when machines slow down
    IvpfsDynaQ(task_scheduling::TaskScheduling),
    /// The scheduling half of the PSO-GA paper: the hybrid against PSO, GA and the lower bound
    DpsoGaTasks(task_scheduling::TaskScheduling),
    /// VM consolidation with a granular network, against MAD, IQR and ATEA
    GranularConsolidation(granular_consolidation::GranularConsolidation),
    /// A CNN-LSTM tuned by PSO-GA, against the untuned one, random search and the last value
    DpsoGa(dpso_ga::DpsoGa),
    /// Boosted trees against naive Bayes and KNN, and QO-AFSA against other swarms and best fit
    FailureMigration(failure_migration::FailureMigration),
}

impl Paper {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::EdgeSuppliers(paper) => paper.run(),
            Self::IvpfsDynaQ(paper) => paper.run_dyna_q(),
            Self::DpsoGaTasks(paper) => paper.run_swarms(),
            Self::GranularConsolidation(paper) => paper.run(),
            Self::DpsoGa(paper) => paper.run(),
            Self::FailureMigration(paper) => paper.run(),
        }
    }
}
