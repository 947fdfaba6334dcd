//! The suppliers as they are now: their nodes, their room and what runs there.

use foldhash::HashMap;
use kube::ResourceExt;

use super::cache::{Cache, SupplierEntry};
use super::run::{Ending, Run};
use super::{Waits, meter};
use crate::api::conditions;
use crate::api::supplier::{EdgeSupplier, Learned, SupplierStatus};
use crate::cluster::{Live, convert};
use crate::engine::batch::dispatch::Record;
use crate::engine::batch::{Booking, Supplier, copies};
use crate::engine::model::{Resources, Seconds};

pub struct Site<'a> {
    pub object: &'a EdgeSupplier,
    pub status: SupplierStatus,
    /// Indexes into `Sites::free`.
    nodes: Vec<usize>,
    /// What its capacity leaves beside the shards that run.
    spare: Resources,
}

/// `sites` and `suppliers` are in step. An invalid supplier has no capacity.
pub struct Sites<'a> {
    pub sites: Vec<Site<'a>>,
    pub suppliers: Vec<Supplier>,
    indexes: HashMap<String, usize>,
    /// The nodes that are up.
    node_indexes: HashMap<String, usize>,
    /// By node: what is left for more shards.
    free: Vec<Resources>,
}

fn less(room: Resources, taken: Resources) -> Resources {
    (room - taken).max(Resources::ZERO)
}

impl<'a> Sites<'a> {
    pub fn survey(cache: &'a Cache, live: &Live, waits: &Waits, now: Seconds) -> Self {
        let rules = |it: &'a SupplierEntry| (it, convert::batch::supplier_nodes(&it.object.spec));
        let mut entries: Vec<_> = cache.suppliers.values().map(rules).collect();
        // Of a node that several select, the one with the narrowest selector has first call.
        entries.sort_by_cached_key(|(it, rules)| {
            (
                usize::MAX - rules.node_selector.0.len(),
                it.object.name_any(),
            )
        });
        let (mut free, mut node_indexes) = (Vec::new(), HashMap::default());
        let mut members = vec![Vec::new(); entries.len()];
        live.in_turns(|engine, index| {
            if let Some((node, room)) = engine.room_for_workflows(index).filter(|it| !it.0.is_down)
            {
                let selecting = entries
                    .iter()
                    .zip(&mut members)
                    .filter(|it| it.0.1.allow(node));
                selecting.for_each(|it| it.1.push(free.len()));
                node_indexes.insert(node.name.clone(), free.len());
                free.push(room.max(Resources::ZERO));
            }
            index < engine.node_index_bound()
        });

        let mut runs: HashMap<&str, Vec<&Run>> = HashMap::default();
        for run in cache.runs.values().chain(&cache.departed) {
            runs.entry(&run.terms.supplier).or_default().push(run);
        }
        let mut unclaimed = free.clone();
        let mut all = Self {
            sites: Vec::new(),
            suppliers: Vec::new(),
            indexes: HashMap::default(),
            node_indexes,
            free,
        };
        for ((entry, _), nodes) in entries.into_iter().zip(members) {
            let name = entry.object.name_any();
            let mut supplier = entry
                .parsed
                .clone()
                .unwrap_or_else(|_| Supplier::new(&name, Resources::ZERO));
            claim(&mut supplier, &nodes, &all.free, &mut unclaimed);
            let runs = runs.remove(name.as_str()).unwrap_or_default();
            let status = status(entry, &mut supplier, nodes.len(), &runs, waits, now);
            let active = runs.iter().filter(|it| it.is_active());
            supplier.running = active
                .map(|run| booking(run, supplier.speed, waits, now))
                .collect();
            let spare = less(
                supplier.capacity,
                supplier.running.iter().map(|it| it.request).sum(),
            );
            all.indexes.insert(name, all.sites.len());
            all.sites.push(Site {
                object: &entry.object,
                status,
                nodes,
                spare,
            });
            all.suppliers.push(supplier);
        }

        let (bound, unbound): (Vec<_>, Vec<_>) = cache
            .runs
            .values()
            .filter(|it| it.is_active())
            .partition(|it| it.pod.node.is_some());
        for run in bound {
            if let Some(&node) = run
                .pod
                .node
                .as_ref()
                .and_then(|it| all.node_indexes.get(it))
            {
                all.free[node] = less(all.free[node], run.terms.request);
            }
        }
        for run in unbound {
            all.find(&run.terms.supplier)
                .map(|site| all.take_node(site, run.terms.request));
        }
        all
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }

    pub fn is_up(&self, node: &str) -> bool {
        self.node_indexes.contains_key(node)
    }

    fn take_node(&mut self, site: usize, request: Resources) -> bool {
        let node = self.sites[site]
            .nodes
            .iter()
            .find(|&&it| copies(request, self.free[it]) >= 1.0);
        node.map(|&it| self.free[it] = less(self.free[it], request))
            .is_some()
    }

    /// Takes room for one shard, if the supplier and one of its nodes have it at this moment.
    pub fn take(&mut self, site: usize, request: Resources) -> bool {
        let spare = self.sites[site].spare;
        let fits = copies(request, spare) >= 1.0 && self.take_node(site, request);
        if fits {
            self.sites[site].spare = less(spare, request);
        }
        fits
    }
}

/// Limits the supplier's capacity to the room on its nodes that no other has claimed.
fn claim(
    supplier: &mut Supplier,
    nodes: &[usize],
    free: &[Resources],
    unclaimed: &mut [Resources],
) {
    let (declared, total) = (
        supplier.capacity,
        nodes.iter().map(|&it| unclaimed[it]).sum::<Resources>(),
    );
    supplier.capacity = Resources::from_fn(|it| declared[it].min(total[it]));
    let mut shares = Resources::from_fn(|it| (supplier.capacity[it] / total[it]).min(1.0));
    if declared.memory.is_infinite() {
        shares.memory = shares.cpu;
    }
    for &node in nodes {
        unclaimed[node] = Resources::from_fn(|it| unclaimed[node][it] * (1.0 - shares[it]));
    }
    let mut rooms: Vec<_> = nodes.iter().map(|&it| free[it]).collect();
    rooms.sort_by(|a, b| a.cpu.total_cmp(&b.cpu).then(a.memory.total_cmp(&b.memory)));
    supplier.nodes = rooms
        .chunk_by(|a, b| a == b)
        .map(|same| (same[0], same.len() as u32))
        .collect();
}

/// A shard that is overdue is expected to need a little longer.
pub fn booking(run: &Run, speed: f64, waits: &Waits, now: Seconds) -> Booking {
    let runtime = run.terms.duration / speed;
    let left = run.pod.started.unwrap_or(now) + runtime - now;
    Booking {
        start: 0.0,
        end: if left > 0.0 {
            left.max(1e-3)
        } else {
            (0.1 * runtime).max(waits.second)
        },
        request: run.terms.request,
        complaint_rate: run.terms.complaint_rate,
        is_backlog: run.terms.is_backlog,
    }
}

/// Also gives `supplier` the speed and the past that its runs have shown.
fn status(
    entry: &SupplierEntry,
    supplier: &mut Supplier,
    nodes: usize,
    runs: &[&Run],
    waits: &Waits,
    now: Seconds,
) -> SupplierStatus {
    let mut status = entry.object.status.clone().unwrap_or_default();
    let (is_ready, reason) = match &entry.parsed {
        Err(error) => (false, ("Invalid", error.as_str())),
        Ok(_) if nodes == 0 => (
            false,
            (
                "NoNodes",
                "it selects no node that is ready, uncordoned and without a taint that it does not tolerate",
            ),
        ),
        Ok(_) if supplier.capacity.cpu <= 0.0 => (
            false,
            (
                "NoRoom",
                "it has no capacity, or other pods or suppliers have all the room on its nodes",
            ),
        ),
        Ok(_) => (true, ("HasRoom", "")),
    };
    conditions::set(
        &mut status.conditions,
        "Ready",
        is_ready,
        reason,
        entry.object.metadata.generation,
    );
    status.nodes = nodes as u32;
    status.cores = (supplier.capacity.cpu * 1e3).round() / 1e3;
    status.running_shards = runs.iter().filter(|it| it.is_active()).count() as u32;
    if entry.parsed.is_err() {
        return status;
    }

    // News of a start or an end takes a moment to come, so the stored bill stays a little behind.
    let (from, until) = (
        status.bill.metered_until,
        ((now / waits.second).floor() - 3.0) * waits.second,
    );
    let stored = status.learned.map(|it| Record {
        speed: it.speed,
        reliability: it.reliability,
        runs: it.runs,
        at: it.at,
    });
    let mut record = stored.unwrap_or(Record::new(supplier.speed));
    let ended = runs
        .iter()
        .filter_map(|run| Some((run.ending?, *run)))
        .filter(|it| (from..until).contains(&it.0.1));
    let mut ended: Vec<_> = ended.collect();
    ended.sort_by(|a, b| a.0.1.total_cmp(&b.0.1));
    for ((ending, at), run) in ended {
        // Kubernetes gives times in whole seconds, which says too little of a shorter run.
        let runtime = run
            .span(now)
            .map(|(start, end)| end - start)
            .filter(|&it| it >= 2.0 * waits.second);
        match (ending, runtime) {
            (Ending::Succeeded, Some(runtime)) => record.note(
                Some(run.terms.duration / runtime),
                supplier.speed,
                at,
                waits.memory,
            ),
            (Ending::Disrupted, _) if !run.is_withdrawn => {
                record.note(None, supplier.speed, at, waits.memory)
            }
            _ => {}
        }
    }
    let Record {
        speed,
        reliability,
        runs: count,
        at,
    } = record;
    status.learned = (count > 0).then_some(Learned {
        speed,
        reliability,
        runs: count,
        at,
    });
    status.bill = meter::extend(status.bill, supplier, runs, until);
    let bill = meter::extend(status.bill, supplier, runs, now);
    meter::brief(supplier, &bill, now);
    // A task that overstates its duration must not make a supplier promise more than it declares.
    supplier.speed = record
        .expected_speed(supplier.speed, now, waits.memory)
        .min(supplier.speed);
    status
}
