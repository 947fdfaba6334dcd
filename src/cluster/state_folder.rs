//! The folder in which history and models survive a restart.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::jiff::Timestamp;

use super::snapshot::{self, Snapshot};
use super::{Live, metrics};

const HISTORY: &str = "history.bin";

#[derive(Clone)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("state folder {}", path.display()))?;
        Ok(Self(path.to_owned()))
    }

    pub fn load(&self) -> Option<Snapshot> {
        self.read(HISTORY, "history", snapshot::decode)
    }

    /// A file that cannot be used is set aside, not overwritten.
    pub(super) fn read<T>(
        &self,
        name: &str,
        what: &str,
        decode: fn(&[u8]) -> anyhow::Result<T>,
    ) -> Option<T> {
        let path = self.0.join(name);
        let loaded = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Ok(file) if file.len() > snapshot::MOST_BYTES as u64 => {
                Err(anyhow!("it is over 2 GiB"))
            }
            _ => fs::read(&path)
                .map_err(Into::into)
                .and_then(|it| decode(&it)),
        };
        let set_aside = |error: &anyhow::Error| {
            let aside =
                path.with_extension(format!("damaged-{}", Timestamp::now().as_millisecond()));
            let (file, cause) = (path.display(), format!("{error:#}"));
            match fs::rename(&path, &aside) {
                Ok(()) => {
                    tracing::error!(%file, cause, aside = %aside.display(), "damaged {what} set aside; starting without it")
                }
                Err(error) => {
                    tracing::error!(%file, cause, %error, "damaged {what} could not be set aside; starting without it")
                }
            }
        };
        loaded.inspect_err(set_aside).ok()
    }

    /// Writes the history now. A failure is logged and counted, and the last file stays.
    pub async fn checkpoint(&self, live: &Arc<Live>) -> anyhow::Result<()> {
        let (folder, source) = (self.clone(), live.clone());
        let save = move || {
            folder.replace(HISTORY, |file| {
                snapshot::write(&source, |part| Ok(file.write_all(part)?))
            })
        };
        let result = tokio::task::spawn_blocking(save).await?;
        metrics::count(&live.metrics.checkpoints, &result);
        if let Err(error) = result {
            let (folder, error) = (self.0.display(), format!("{error:#}"));
            tracing::error!(%folder, error, "cannot save history");
        }
        Ok(())
    }

    /// Checkpoints for ever: every fourth usage interval, or up to every twentieth for a large history.
    pub async fn keep_saving(self, live: Arc<Live>, interval: Duration) -> anyhow::Result<()> {
        loop {
            let workloads = live.engine.lock().workloads().count();
            tokio::time::sleep(interval * (workloads / 50).clamp(4, 20) as u32).await;
            self.checkpoint(&live).await?;
        }
    }

    pub(super) fn write(&self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        self.replace(name, |file| Ok(file.write_all(bytes)?))
    }

    /// The old file is replaced only by a whole new one, whenever the process dies.
    fn replace(
        &self,
        name: &str,
        fill: impl FnOnce(&mut File) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // Two replicas may share a volume during an upgrade.
        let lock = File::create(self.0.join("lock"))?;
        lock.lock()?;
        let draft = self.0.join(name).with_extension("draft");
        let mut file = File::create(&draft)?;
        if let Err(error) = fill(&mut file).and_then(|()| Ok(file.sync_all()?)) {
            // Or it would hold the last free byte of a disk that is nearly full.
            let _ = fs::remove_file(draft);
            return Err(error);
        }
        fs::rename(draft, self.0.join(name))?;
        Ok(File::open(&self.0)?.sync_all()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Clock;
    use crate::engine::history::Sample;
    use crate::engine::model::{GIB, Node, Pod, Progress, Resources, Workload};
    use crate::engine::{Engine, Settings};

    /// Written by format 1, from `two_hours`. Every later release must read it.
    const FORMAT_1: &[u8] = include_bytes!("../../tests/data/history-v1.bin");

    fn web() -> Pod {
        Pod::new(
            "web-1",
            Workload::new("shop", "Deployment/web"),
            Resources::ZERO,
        )
    }

    fn with_node(mut engine: Engine) -> Engine {
        engine.set_node(Node::new("a", Resources::new(8.0, 32.0 * GIB)), 0.0);
        engine
    }

    /// One pod that used 1 core for an hour, then 3.
    fn two_hours() -> Vec<u8> {
        let mut engine = with_node(Engine::new(Settings::default()));
        let id = engine.set_pod(&web(), "a", Progress::Running { since: -1e4 }, 0.0);
        for bucket in 0..24 {
            let now = f64::from(bucket) * 300.0;
            let usage = Resources::new(if bucket < 12 { 1.0 } else { 3.0 }, GIB);
            engine.observe_pod(id, Sample::new(now, usage), now);
        }
        snapshot::encode(&Live::new(engine, Clock { scale: 1.0 }).unwrap()).unwrap()
    }

    fn folder() -> (tempfile::TempDir, StateFolder) {
        let dir = tempfile::tempdir().unwrap();
        let folder = StateFolder::open(dir.path()).unwrap();
        (dir, folder)
    }

    #[test]
    fn stored_history_places_as_it_did() {
        for bytes in [&two_hours(), FORMAT_1] {
            let (_dir, folder) = folder();
            folder.write(HISTORY, bytes).unwrap();
            let Snapshot {
                calendar,
                workloads,
            } = folder.load().unwrap();
            let mut engine = with_node(Engine::resume(Settings::default(), calendar, workloads));
            let expected = engine.preview(&web(), 7200.0).unwrap().expected;
            assert_eq!(expected.cpu.history_buckets, 24);
            assert!((3.0..3.1).contains(&expected.cpu.peak));
            assert!((1.0..1.1).contains(&(expected.memory.peak / GIB)));
        }
    }

    #[test]
    fn a_write_that_was_cut_off_leaves_the_last_history() {
        let (dir, folder) = folder();
        let bytes = two_hours();
        folder.write(HISTORY, &bytes).unwrap();
        fs::write(dir.path().join("history.draft"), &bytes[..100]).unwrap();
        assert_eq!(folder.load().unwrap().workloads.len(), 1);
    }

    #[test]
    fn an_outsize_file_is_set_aside_unread() {
        let (dir, folder) = folder();
        let file = File::create(dir.path().join(HISTORY)).unwrap();
        file.set_len(snapshot::MOST_BYTES as u64 + 1).unwrap();
        let decode = |_: &[u8]| -> anyhow::Result<()> { panic!("it was read") };
        assert_eq!(folder.read(HISTORY, "history", decode), None);
        assert!(!dir.path().join(HISTORY).exists());
    }

    #[test]
    fn a_write_that_fails_gives_its_space_back() {
        let (dir, folder) = folder();
        folder.write(HISTORY, &two_hours()).unwrap();
        let fill_disk = |file: &mut File| {
            file.write_all(b"half")?;
            anyhow::bail!("no space left")
        };
        assert!(folder.replace(HISTORY, fill_disk).is_err());
        assert!(!dir.path().join("history.draft").exists());
        assert_eq!(folder.load().unwrap().workloads.len(), 1);
    }

    #[test]
    fn a_history_of_many_parts_comes_back_whole() {
        let one = snapshot::decode(&two_hours()).unwrap();
        let copy = |number: usize| {
            let mut saved = one.workloads[0].clone();
            saved.workload.member = Some(number.to_string());
            saved
        };
        let workloads: Vec<_> = (0..300).map(copy).collect();
        let engine = Engine::resume(Settings::default(), one.calendar, workloads.clone());
        let bytes = snapshot::encode(&Live::new(engine, Clock { scale: 1.0 }).unwrap()).unwrap();
        assert!(snapshot::decode(&bytes).unwrap().workloads == workloads);
    }

    #[test]
    fn any_damage_sets_the_file_aside_whole() {
        let good = two_hours();
        let flipped = (0..good.len()).step_by(997).map(|at| {
            let mut bytes = good.clone();
            bytes[at] ^= 1;
            bytes
        });
        let cut = [0, 3, 11, 100, good.len() - 1].map(|length| good[..length].to_vec());
        for damaged in flipped.chain(cut) {
            let (dir, folder) = folder();
            fs::write(dir.path().join(HISTORY), &damaged).unwrap();
            assert_eq!(folder.load(), None);
            let aside = fs::read_dir(dir.path())
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .path();
            assert!(aside.to_string_lossy().contains("history.damaged-"));
            assert_eq!(fs::read(aside).unwrap(), damaged);
        }
    }
}
