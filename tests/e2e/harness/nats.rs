//! A real nats-server, with JetStream.

use std::fs;

use tempfile::TempDir;

use super::{Cmd, Process, free_port, program, wait_until};

pub struct Nats {
    pub process: Process,
    pub port: u16,
    directory: TempDir,
}

impl Nats {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// `config` is added to the server's configuration file.
    pub fn with_config(config: &str) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        let data = directory.path().join("data");
        let own = format!("listen: 127.0.0.1:{port}\njetstream {{ store_dir: {data:?} }}\n");
        fs::write(directory.path().join("nats.conf"), own + config).unwrap();
        Self { process: launch(&directory), port, directory }
    }

    /// Three servers that have chosen a JetStream leader.
    pub fn three_nodes() -> Vec<Self> {
        let ports = [(); 3].map(|()| free_port());
        let routes = ports.map(|port| format!("\"nats://127.0.0.1:{port}\"")).join(", ");
        let node = |(index, port)| {
            Self::with_config(&format!(
                "server_name: node-{index}\n\
                 cluster {{ name: test, listen: 127.0.0.1:{port}, routes: [{routes}] }}\n"
            ))
        };
        let nodes: Vec<_> = ports.into_iter().enumerate().map(node).collect();
        // One that joins after the election says nothing of it.
        let knows_leader = |node: &Self| node.process.stderr().contains("metadata leader");
        wait_until("NATS to elect a leader", || nodes.iter().any(knows_leader));
        nodes
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it runs, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(&self.directory);
    }

    /// Restarts it with one text of its configuration replaced.
    pub fn reconfigure(&mut self, old: &str, new: &str) {
        let path = self.directory.path().join("nats.conf");
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
        self.restart();
    }

    /// Like [`Self::restart`], but it has forgotten everything.
    pub fn restart_empty(&mut self) {
        self.kill();
        fs::remove_dir_all(self.directory.path().join("data")).unwrap();
        self.restart();
    }
}

fn launch(directory: &TempDir) -> Process {
    let config = directory.path().join("nats.conf");
    let mut process = Cmd::new(program("nats-server")).arg("--config").arg(config).spawn();
    process.wait_for_log("Server is ready");
    process
}
