//! A private Docker network, and the images that run on it.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tokio::net::{TcpListener, TcpStream};

use crate::harness::chart::output_of;
use crate::harness::cluster::Cluster;
use crate::harness::http::RUNTIME;
use crate::harness::tools::{plimsoll, repository, tool};

pub fn docker<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new("docker");
    command.args(arguments);
    command
}

/// Everything made here carries `name`, and is removed when this process ends, however it ends.
pub struct Docker {
    pub name: String,
    /// Where containers reach the API server.
    pub api_server: SocketAddr,
    janitor: Child,
}

impl Docker {
    pub fn start(cluster: &Cluster) -> Self {
        let name = format!("plimsoll-test-{}", std::process::id());
        let sweep = r#"read -r _
            docker ps --all --quiet --filter "label=$0" | xargs -r docker rm --force
            docker network rm "$0"
            docker rmi "$0:plimsoll" "$0:others""#;
        let janitor = Command::new("sh")
            .args(["-c", sweep, &name])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();

        build_images(cluster, &name);
        output_of(&mut docker(["network", "create", "--internal", &name]));
        let format = "{{(index .IPAM.Config 0).Gateway}}";
        let gateway = output_of(&mut docker(["network", "inspect", "-f", format, &name]));
        let target = cluster.api.url.strip_prefix("https://").unwrap();
        Self {
            api_server: relay(gateway.parse().unwrap(), target.parse().unwrap()),
            name,
            janitor,
        }
    }

    /// Plimsoll's own image, or for any other, one that holds busybox, kube-scheduler and Prometheus.
    pub fn image_for(&self, image: &str) -> String {
        let ours = image.starts_with("plimsoll:");
        format!("{}:{}", self.name, if ours { "plimsoll" } else { "others" })
    }
}

impl Drop for Docker {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}

fn build_images(cluster: &Cluster, name: &str) {
    let script = |name| Command::new(repository().join("scripts").join(name));
    let path = |command: Command| PathBuf::from(command.get_program());
    let image = format!("{name}:plimsoll");
    output_of(script("image.sh").arg(path(plimsoll())).arg(image));

    let root = cluster.sandbox.path("rootfs");
    let busybox = output_of(Command::new("sh").args(["-c", "command -v busybox"]));
    let programs = [path(tool("kube-scheduler")), upstream_prometheus()];
    output_of(script("rootfs.sh").arg(&root).arg(busybox).args(programs));
    // conda-forge's Kubernetes programs name the loader, although ldd calls them static.
    output_of(script("rootfs.sh").arg(&root).arg("/bin/sh"));
    let import = r#"tar -C "$0" -c . | docker import - "$1:others""#;
    output_of(Command::new("sh").args(["-c", import]).arg(root).arg(name));
}

/// Not the one on PATH: Debian's is built without Kubernetes discovery.
fn upstream_prometheus() -> PathBuf {
    let folder = repository().join(".tools/upstream");
    let mut get = Command::new(repository().join("e2e/get-tools.sh"));
    get.env("PLIMSOLL_TOOLS", &folder)
        .env("SEARCH_PATH", "/dev/null");
    output_of(get.arg("prometheus"));
    folder.join("bin/prometheus")
}

/// Passes connections on, as a Service's address would.
fn relay(from: IpAddr, to: SocketAddr) -> SocketAddr {
    let listener = RUNTIME.block_on(TcpListener::bind((from, 0))).unwrap();
    let address = listener.local_addr().unwrap();
    RUNTIME.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(to).await?;
                client.set_nodelay(true)?;
                server.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    address
}
