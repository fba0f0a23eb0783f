//! A node that is cut off from the broker and later comes back.
//!
//! Cutting a link needs a network of the test's own. The test therefore runs itself again in new
//! user and network namespaces, where it is root and the machine's network is out of reach.

use std::env;
use std::process::Command;

use super::{
    Broker, JETSTREAM, WORKER_OF_W, assert_job_is_done_once, held_job, make_node,
    start_with_remote_worker,
};
use crate::support::*;

/// The address of the broker and the model service in the private network.
const SERVER_ADDRESS: &str = "10.7.0.1";

/// Runs the one test whose name contains `filter` in a private network, and asserts that it passes.
fn rerun_in_private_network(filter: &str) {
    let mut unshare = Command::new("unshare");
    unshare.arg("-rn").arg(env::current_exe().unwrap());
    unshare.args([filter, "--nocapture"]);
    unshare.env(HOST_VARIABLE, SERVER_ADDRESS);

    let output = unshare.output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed);
    assert!(output.status.success(), "{printed}");
    assert_contains(&printed, &["1 passed"]);
}

/// Runs a shell script, each command of which must succeed.
#[track_caller]
fn sh(script: &str) {
    let status = Command::new("sh").args(["-ec", script]).status().unwrap();
    assert!(status.success(), "{script}");
}

/// Starts a node in a network of its own, `10.7.SUBNET.0/24`, behind a link that has its name.
fn start_node_behind_link(scene: &Scene, url: &str, name: &str, subnet: u8) -> Running {
    // A namespace needs a process in it. The length of its sleep tells it from the other node's.
    let seconds = format!("30{subnet}");
    let mut unshare = scene.program("unshare");
    unshare.args(["-n", "sleep", &seconds]);
    let holder_pid = scene.launch_command(&mut unshare).pid().to_string();
    wait_for("the namespace", || {
        scene.is_running(&format!("sleep {seconds}"))
    });

    sh(&format!(
        "ip link add {name} type veth peer name eth0 netns {holder_pid}
         ip address add 10.7.{subnet}.1/24 dev {name}
         ip link set {name} up
         nsenter -n -t {holder_pid} ip address add 10.7.{subnet}.2/24 dev eth0
         nsenter -n -t {holder_pid} ip link set eth0 up
         nsenter -n -t {holder_pid} ip route add default via 10.7.{subnet}.1"
    ));

    let mut node = scene.program("nsenter");
    node.args(["-n", "-t", &holder_pid, SWARM]);
    make_node(&mut node, scene, url, name);
    node.env("NO_PROXY", "*");
    scene.launch_command(&mut node)
}

#[test]
fn a_node_behind_a_partition_neither_reports_nor_spends() {
    let is_in_private_network = env::var_os(HOST_VARIABLE).is_some();
    if !is_in_private_network {
        rerun_in_private_network("behind_a_partition");
        return;
    }
    sh("ip link set lo up");
    sh(&format!("ip address add {SERVER_ADDRESS}/32 dev lo"));

    let gate = Gate::default();
    let scene = held_job(&gate);
    let url = Broker::start(&scene, &[JETSTREAM]).url;
    let first_node = start_node_behind_link(&scene, &url, "one", 1);
    start_with_remote_worker(&scene, &url);
    scene.wait_for_calls(2);

    // The first node is cut off until a second has taken the task over. Then both get an answer.
    sh("ip link set one down");
    start_node_behind_link(&scene, &url, "two", 2);
    scene.wait_for_calls(3);
    sh("ip link set one up");
    gate.open();

    assert_job_is_done_once(&scene);
    wait_for("the first node to let go", || {
        first_node.output_so_far().contains("Running") && !scene.is_running(WORKER_OF_W)
    });
    assert_eq!(
        scene.service.call_count(),
        4,
        "only one node made the last call"
    );
    assert_eq!(scene.mailbox("user").len(), 1);
    assert_eq!(scene.ps_row("w")["node"], "two");
}
