//! All history as bytes, for the state folder and for a replica that starts empty.
//!
//! The layout is the magic word, a little-endian format version, the calendar and
//! then each workload in postcard encoding, and a CRC-32 of all that.

use anyhow::{Context, bail, ensure};

use super::Live;
use crate::engine::history::{Calendar, SavedWorkload, WEEK};

const MAGIC: &[u8; 8] = b"PLIMSOLL";
const VERSION: u32 = 1;
/// Above the largest history that `history.maxWorkloads` allows.
pub(super) const MOST_BYTES: usize = 2 << 30;
const BYTES_A_WORKLOAD: usize = 4 * WEEK + 512;

#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    pub calendar: Calendar,
    pub workloads: Vec<SavedWorkload>,
}

pub fn encode(live: &Live) -> anyhow::Result<Vec<u8>> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    let (calendar, count) = {
        let engine = live.engine.lock();
        (engine.workloads().calendar, engine.workloads().count())
    };
    // Growing a large buffer would copy it while the engine is held.
    bytes.reserve(count * BYTES_A_WORKLOAD);
    postcard::to_io(&calendar, &mut bytes)?;
    let mut written = Ok(());
    live.in_turns(|engine, index| {
        let workloads = engine.workloads();
        if let Some(saved) = workloads.saved(index) {
            written = postcard::to_io(saved, &mut bytes).map(drop);
        }
        written.is_ok() && index < workloads.index_bound()
    });
    written?;
    Ok(seal(bytes))
}

/// Appends the checksum.
pub(super) fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// What lies between the format version and the checksum.
pub(super) fn unseal<'a>(bytes: &'a [u8], magic: &[u8], format: u32) -> anyhow::Result<&'a [u8]> {
    let (body, checksum) = bytes.split_last_chunk().context("it is cut short")?;
    let rest = body.strip_prefix(magic).context("it is not Plimsoll's")?;
    let (version, rest) = rest.split_first_chunk().context("it is cut short")?;
    ensure!(
        crc32fast::hash(body) == u32::from_le_bytes(*checksum),
        "its checksum is wrong, so it is cut short or altered"
    );
    match u32::from_le_bytes(*version) {
        version if version == format => Ok(rest),
        other => bail!("it has format {other}, and this release reads format {format}"),
    }
}

pub fn decode(bytes: &[u8]) -> anyhow::Result<Snapshot> {
    let (calendar, mut rest) = postcard::take_from_bytes(unseal(bytes, MAGIC, VERSION)?)?;
    let mut workloads = Vec::new();
    while !rest.is_empty() {
        let saved;
        (saved, rest) = postcard::take_from_bytes(rest)?;
        workloads.push(saved);
    }
    Ok(Snapshot {
        calendar,
        workloads,
    })
}
