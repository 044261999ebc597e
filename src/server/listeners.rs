//! The TCP ports of the metrics, the probes and the live view.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use anyhow::Context;

#[derive(clap::Args)]
pub struct Addresses {
    /// The port of /metrics
    #[arg(long, env = "METRICS_PORT", default_value_t = 8080)]
    metrics_port: u16,
    /// The port of /healthz and /readyz
    #[arg(long, env = "HEALTH_PROBE_PORT", default_value_t = 8081)]
    health_probe_port: u16,
    /// The address on which those two listen [default: all]
    #[arg(long, env = "LISTEN_ADDRESS", value_name = "IP")]
    listen_address: Option<IpAddr>,
    /// Where the live view listens. If the port is taken, it takes a free one
    #[arg(long, env = "VIEW_ADDRESS", value_name = "IP:PORT", default_value = "127.0.0.1:8082")]
    view_address: SocketAddr,
}

pub struct Listeners {
    pub metrics: TcpListener,
    pub probes: TcpListener,
    pub view: TcpListener,
}

impl Addresses {
    pub fn bind(&self) -> anyhow::Result<Listeners> {
        let hosts = match self.listen_address {
            Some(given) => vec![given],
            // IPv6's unspecified address serves both families, where the host has it.
            None => vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        };
        let bind = |port, flag| {
            let candidates = Vec::from_iter(hosts.iter().map(|ip| SocketAddr::new(*ip, port)));
            TcpListener::bind(&candidates[..]).with_context(|| format!("cannot listen on port {port} ({flag})"))
        };
        let metrics = bind(self.metrics_port, "--metrics-port")?;
        let probes = bind(self.health_probe_port, "--health-probe-port")?;
        let view = match TcpListener::bind(self.view_address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => TcpListener::bind((self.view_address.ip(), 0)),
            other => other,
        };
        let view = view.with_context(|| format!("cannot listen on {} (--view-address)", self.view_address))?;
        tracing::info!(metrics = %metrics.local_addr()?, probes = %probes.local_addr()?, view = %view.local_addr()?, "listening");
        Ok(Listeners { metrics, probes, view })
    }
}
