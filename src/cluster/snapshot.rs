//! All history as bytes, for the state folder and for a replica that starts empty.
//!
//! The layout is the magic word, a little-endian format version, the calendar and
//! then each workload in postcard encoding, and a CRC-32 of all that.

use std::io::Write;

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Live;
use crate::engine::history::{Calendar, SavedWorkload};

const MAGIC: &[u8; 8] = b"PLIMSOLL";
const VERSION: u32 = 1;
/// Above the largest history that `history.maxWorkloads` allows.
pub(super) const MOST_BYTES: usize = 2 << 30;
const PART_BYTES: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    pub calendar: Calendar,
    pub workloads: Vec<SavedWorkload>,
}

pub fn encode(live: &Live) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(live, |part| Ok(bytes.write_all(part)?))?;
    Ok(bytes)
}

/// Hands out the bytes in parts, with the engine free, so that history is never in memory twice.
pub fn write(live: &Live, mut take: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut part = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    postcard::to_io(&live.engine.lock().workloads().calendar, &mut part)?;
    let (mut checksum, mut next) = (crc32fast::Hasher::new(), 0);
    while !part.is_empty() {
        checksum.update(&part);
        take(&part)?;
        part.clear();
        let mut written = Ok(());
        live.in_turns(|engine, _| {
            let workloads = engine.workloads();
            if let Some(saved) = workloads.saved(next) {
                written = postcard::to_io(saved, &mut part).map(drop);
            }
            next += 1;
            written.is_ok() && next < workloads.index_bound() && part.len() < PART_BYTES
        });
        written?;
    }
    take(&checksum.finalize().to_le_bytes())
}

/// Any other stored value, laid out the same way.
pub(super) fn to_sealed(
    value: &impl Serialize,
    magic: &[u8],
    format: u32,
) -> anyhow::Result<Vec<u8>> {
    let header = [magic, &format.to_le_bytes()].concat();
    Ok(seal(postcard::to_extend(value, header)?))
}

pub(super) fn from_sealed<T: DeserializeOwned>(
    bytes: &[u8],
    magic: &[u8],
    format: u32,
) -> anyhow::Result<T> {
    Ok(postcard::from_bytes(unseal(bytes, magic, format)?)?)
}

/// Appends the checksum.
fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// What lies between the format version and the checksum.
fn unseal<'a>(bytes: &'a [u8], magic: &[u8], format: u32) -> anyhow::Result<&'a [u8]> {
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
