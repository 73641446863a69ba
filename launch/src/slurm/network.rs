//! Finding the address of this machine that compute nodes can reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use super::unfiltered;
use crate::child::output_of;
use crate::{LaunchError, Result};

/// Enough to get past this machine itself, and a few nodes that are powered down and have no address.
const NODES_TRIED: usize = 8;

/// The address from which this machine would send to these nodes, or to any. A login node often has a public address
/// too, and NATS must not listen on that.
pub async fn address_facing_nodes(nodes: Option<&str>) -> Result<IpAddr> {
    let mut sinfo = unfiltered("sinfo");
    sinfo
        .args(["--noheader", "--all", "--Node", "--format=%o"])
        .args(nodes.map(|list| format!("--nodes={list}")));
    let listing = output_of(&mut sinfo).await?;
    // A node is listed once for each partition that it is in.
    let mut names: Vec<_> = listing.split_whitespace().collect();
    names.dedup();
    let mut found = Vec::new();
    for name in names.into_iter().take(NODES_TRIED) {
        let addresses = tokio::net::lookup_host((name, 1)).await;
        found.extend(addresses.ok().and_then(|mut addresses| addresses.find_map(source_address)));
    }
    found.into_iter().min_by_key(IpAddr::is_loopback).ok_or_else(|| {
        LaunchError(
            "this machine has no route to Slurm's nodes: give `jetmill up` an address with --listen".into(),
        )
    })
}

/// Connecting a UDP socket only looks the route up. Nothing is sent.
fn source_address(to: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr = if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(to).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
