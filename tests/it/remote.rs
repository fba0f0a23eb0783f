//! Remote agents, on a real `nats-server`.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

struct Broker {
    url: String,
    server: Running,
}

/// Port -1 is one that the server picks.
fn broker(scene: &Scene, port: &str, flags: &[&str]) -> Broker {
    let host = std::env::var("TEST_HOST").unwrap_or("127.0.0.1".into());
    let mut command = Command::new("nats-server");
    command
        .args(["-a", &host, "-p", port, "-sd"])
        .arg(scene.path("nats"))
        .args(flags)
        .env_clear()
        .envs(&scene.env);
    let server = scene.launch_command(&mut command);
    wait_for("nats-server", || {
        server.output_so_far().contains("Server is ready")
    });
    let log = server.output_so_far();
    Broker {
        url: format!(
            "nats://{}",
            log.split("client connections on ")
                .nth(1)
                .unwrap()
                .lines()
                .next()
                .unwrap()
        ),
        server,
    }
}

fn node_command(scene: &Scene, url: &str, name: &str, before: &[&str]) -> Command {
    let (home, words) = (
        scene.path(name),
        [
            before,
            &[
                env!("CARGO_BIN_EXE_swarm"),
                "node",
                "--nats",
                url,
                "--name",
                name,
            ],
        ]
        .concat(),
    );
    std::fs::create_dir_all(&home).unwrap();
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .current_dir(&home)
        .env_clear()
        .envs(&scene.env)
        .env("HOME", &home)
        .env("SWARM_HOME", home.join("state"));
    command
}

fn node(scene: &Scene, url: &str, name: &str) -> Running {
    scene.launch_command(node_command(scene, url, name, &[]).args(["--max-workers", "4"]))
}

/// Its agent changes a file, and is held at its second model call.
fn held(gate: &Gate) -> Scene {
    let gate = gate.clone();
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([bash("cat notes.txt >> made")]),
        1 => use_tools([bash("git status --short; cat made")]).after(&gate),
        _ => say(call.new_input.trim()),
    });
    scene.commit_all();
    scene
}

fn spawn_remote(scene: &Scene, url: &str) {
    scene.run_ok(&[
        "start",
        "--detach",
        "--nats",
        url,
        "--heartbeat-timeout",
        "3s",
        "--max-restarts",
        "100",
    ]);
    assert!(
        scene
            .run_ok(&["spawn", "--name", "w", "--isolation", "remote", "[[w]]"])
            .starts_with('r')
    );
}

#[track_caller]
fn ends_well(scene: &Scene) {
    assert_contains(
        &scene.run_ok(&["wait", "w"]),
        &["?? made\nthe word is quince", "<branch>swarm/t/w</branch>"],
    );
    assert_eq!(scene.git(&["show", "swarm/t/w:made"]), "the word is quince");
    assert_eq!(
        (
            &*scene.git(&["rev-list", "--count", "swarm/t/w"]),
            scene.mailbox("user").len()
        ),
        ("2", 1)
    );
    assert_eq!(
        scene
            .service
            .calls()
            .iter()
            .filter(|call| call.turn == 0)
            .count(),
        1
    );
}

#[test]
fn the_node_the_team_and_the_broker_may_each_die_mid_task() {
    let gate = Gate::default();
    let scene = held(&gate);
    let Broker { url, server } = broker(&scene, "-1", &["-js"]);
    let first = node(&scene, &url, "one");
    spawn_remote(&scene, &url);
    scene.wait_for_calls(2);
    assert_eq!(
        (&scene.ps_row("w")["node"], &scene.ps_row("w")["pid"]),
        (&json!("one"), &Value::Null)
    );
    signal(first.pid(), Signal::SIGKILL);
    let _second = node(&scene, &url, "two");
    scene.wait_for_calls(3);
    scene.run_ok(&["stop"]);
    assert_eq!(scene.run_ok(&["send", "w", "a letter"]), "queued");
    scene.run_ok(&["start", "--detach"]);
    scene.wait_for_calls(4);
    signal(server.pid(), Signal::SIGKILL);
    server.wait();
    gate.open();
    let _again = broker(&scene, url.rsplit(':').next().unwrap(), &["-js"]);
    ends_well(&scene);
    assert_eq!(
        scene
            .service
            .last_call()
            .all_input
            .matches("a letter")
            .count(),
        1
    );
    assert_contains(&scene.run_ok(&["logs", "w"]), &["on the node two"]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["rm"]);
    let streams = std::fs::read_dir(scene.path("nats/jetstream/$G/streams"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(
        Vec::from_iter(
            streams.filter(|name| name.to_string_lossy().contains("SWARM_")
                && !name.to_string_lossy().starts_with('.'))
        ),
        ["SWARM_TASKS"]
    );
}

#[test]
fn a_node_behind_a_partition_neither_reports_nor_spends() {
    if std::env::var_os("TEST_HOST").is_none() {
        let mut again = Command::new("unshare");
        again
            .arg("-rn")
            .arg(std::env::current_exe().unwrap())
            .args(["behind_a_partition", "--nocapture"]);
        let ran = again.env("TEST_HOST", "10.7.0.1").output().unwrap();
        let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
        return assert!(ran.status.success() && said.contains("1 passed"), "{said}");
    }
    let sh = |script: &str| {
        assert!(
            Command::new("sh")
                .args(["-ec", script])
                .status()
                .unwrap()
                .success(),
            "{script}"
        )
    };
    sh("ip link set lo up; ip address add 10.7.0.1/32 dev lo");
    let gate = Gate::default();
    let scene = held(&gate);
    let url = broker(&scene, "-1", &["-js"]).url;
    let own_network = |number: u8, name: &str| {
        let holder = scene
            .launch_command(
                Command::new("unshare")
                    .args(["-n", "sleep", &format!("30{number}")])
                    .envs(&scene.env),
            )
            .pid();
        wait_for("the namespace", || {
            scene.is_running(&format!("sleep 30{number}"))
        });
        sh(&format!(
            "ip link add {name} type veth peer name eth0 netns {holder}; ip address add 10.7.{number}.1/24 dev {name}; ip link set {name} up
            nsenter -n -t {holder} sh -ec 'ip address add 10.7.{number}.2/24 dev eth0; ip link set eth0 up; ip route add default via 10.7.{number}.1'"
        ));
        scene.launch_command(
            node_command(
                &scene,
                &url,
                name,
                &["nsenter", "-n", "-t", &holder.to_string()],
            )
            .env("NO_PROXY", "*"),
        )
    };
    let first = own_network(1, "one");
    spawn_remote(&scene, &url);
    scene.wait_for_calls(2);
    sh("ip link set one down");
    let _second = own_network(2, "two");
    scene.wait_for_calls(3);
    sh("ip link set one up");
    gate.open();
    ends_well(&scene);
    wait_for("the first node to let go", || {
        first.output_so_far().contains("Running") && !scene.is_running("swarm worker -- w@t")
    });
    assert_eq!(
        (
            scene.service.calls().len(),
            scene.mailbox("user").len(),
            &scene.ps_row("w")["node"]
        ),
        (4, 1, &json!("two"))
    );
}

#[test]
fn a_map_over_three_nodes_survives_the_death_of_one() {
    let (gate, answered) = (Gate::default(), AtomicUsize::new(0));
    let halfway = gate.clone();
    let scene = Scene::new(move |call| {
        if answered.fetch_add(1, Ordering::Relaxed) < 100 {
            say(&call.tag)
        } else {
            say(&call.tag).after(&halfway)
        }
    });
    scene.commit_all();
    let url = broker(&scene, "-1", &["-js"]).url;
    let nodes = ["one", "two", "three"].map(|name| node(&scene, &url, name));
    let items: Vec<String> = (0..200).map(|index| index.to_string()).collect();
    let flags = [
        "map",
        "--json",
        "--nats",
        &url,
        "--isolation",
        "remote",
        "--heartbeat-timeout",
        "5s",
        "[[{}]]",
    ];
    let map = scene.launch(&Vec::from_iter(
        flags.into_iter().chain(items.iter().map(String::as_str)),
    ));
    scene.wait_for_calls(112);
    signal(nodes[0].pid(), Signal::SIGKILL);
    gate.open();
    let ran = map.finish(0);
    let results = ran.stdout.lines().map(|line| {
        serde_json::from_str::<Value>(line).unwrap()["result"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    assert_eq!(results.collect::<Vec<_>>(), items);
    assert_contains(&ran.stderr, &["stopped answering"]);
}

#[test]
fn a_node_has_its_own_key_and_ceiling_and_the_team_its_budget_and_kill() {
    let mut scene = Scene::scripted([
        ("w", vec![use_tools([bash("touch made"), read("big")])]),
        ("idle", vec![use_tools([bash("sleep 300")])]),
    ]);
    scene.write_file("big", "padding ".repeat(500));
    scene.commit_all();
    scene.write_file(
        scene.path("nats.conf"),
        "max_payload: 4096\nauthorization { user: me, password: \"p@ss\" }\n",
    );
    let url = broker(
        &scene,
        "-1",
        &["-js", "-c", scene.path("nats.conf").to_str().unwrap()],
    )
    .url;
    assert_contains(
        &scene.run(&["node", "--nats", &url], 1).stderr,
        &["authorization violation", "credentials"],
    );
    let _node = scene.launch_command(
        node_command(&scene, &url.replace("//", "//me:p%40ss@"), "one", &[])
            .args(["--permission-mode", "readonly"]),
    );
    scene.env.remove("ANTHROPIC_API_KEY");
    scene.env.extend([
        ("NATS_USER".into(), "me".into()),
        ("NATS_PASSWORD".into(), "p@ss".into()),
    ]);
    scene.run_ok(&[
        "start",
        "--detach",
        "--nats",
        &url,
        "--permission-mode",
        "full",
        "--max-tokens",
        "20000",
    ]);
    scene.run_ok(&[
        "spawn",
        "--isolation",
        "remote",
        "--name",
        "idle",
        "[[idle]]",
    ]);
    wait_for("the command", || scene.is_running("sleep 300"));
    scene.run_ok(&["kill", "idle"]);
    wait_for("its end", || !scene.is_running("sleep 300"));
    let ended = scene
        .run(
            &[
                "wait",
                &scene.run_ok(&["spawn", "--isolation", "remote", "[[w]]"]),
            ],
            1,
        )
        .stdout;
    assert!(
        ended.contains("budget_exceeded")
            && !ended.contains("<branch>")
            && scene.service.billed_tokens() <= 20_000,
        "{ended}"
    );
    assert_contains(&scene.service.last_call().new_input, &["you are read-only"]);
}

#[test]
fn tls_is_verified_against_the_given_authority() {
    let gate = Gate::default();
    let mut scene = held(&gate);
    let certificates = "n='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        openssl req -x509 $n -keyout ca.key -out ca.pem -subj /CN=ca
        openssl req -x509 $n -keyout key.pem -out cert.pem -subj /CN=nats -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    scene
        .launch_command(
            Command::new("sh")
                .args(["-ec", certificates])
                .current_dir(scene.path("")),
        )
        .finish(0);
    let [ca, cert, key] =
        ["ca.pem", "cert.pem", "key.pem"].map(|name| scene.path(name).display().to_string());
    let url = broker(
        &scene,
        "-1",
        &[
            "-js",
            "--tlsverify",
            "--tlscert",
            &cert,
            "--tlskey",
            &key,
            "--tlscacert",
            &ca,
        ],
    )
    .url;
    assert_contains(
        &scene.run(&["node", "--nats", &url], 1).stderr,
        &["certificate"],
    );
    scene.env.extend([
        ("NATS_CA".into(), ca),
        ("NATS_CERT".into(), cert),
        ("NATS_KEY".into(), key),
    ]);
    let _node = node(&scene, &url, "one");
    gate.open();
    spawn_remote(&scene, &url);
    ends_well(&scene);
}

#[test]
fn what_is_missing_is_named() {
    let scene = held(&Gate::default());
    scene.run_ok(&["start", "--detach"]);
    assert_contains(
        &scene
            .run(&["spawn", "--isolation", "remote", "x"], 2)
            .stderr,
        &["--nats"],
    );
    scene.run_ok(&["stop"]);
    let Broker { url, server } = broker(&scene, "-1", &[]);
    assert_contains(
        &scene.run(&["start", "--detach", "--nats", &url], 1).stderr,
        &["no JetStream", "nats-server -js"],
    );
    signal(server.pid(), Signal::SIGKILL);
    server.wait();
    assert_contains(
        &scene
            .run(
                &[
                    "node",
                    "--nats",
                    &scene.service.url.replace("http", "bogus"),
                ],
                2,
            )
            .stderr,
        &["takes a URL"],
    );
    assert_contains(
        &scene.run(&["node", "--nats", &url], 1).stderr,
        &["cannot use the NATS server", "is running"],
    );
    spawn_remote(&scene, &broker(&scene, "-1", &["-js"]).url);
    wait_for("the warning", || {
        scene.run_ok(&["events"]).contains("no node is listening")
    });
    assert_eq!(scene.ps_row("w")["status"], "pending");
}

#[test]
fn a_repository_within_the_checkout_comes_back_as_files() {
    let nest = "git init -q lib && git init -q lib/inner && echo kept > lib/inner/file";
    let scene = Scene::scripted([("w", vec![use_tools([bash(nest)]), say("done")])]);
    scene.commit_all();
    let url = broker(&scene, "-1", &["-js"]).url;
    let _node = node(&scene, &url, "one");
    spawn_remote(&scene, &url);
    scene.run_ok(&["wait", "w"]);
    assert_eq!(
        scene.git(&["ls-tree", "-r", "--name-only", "swarm/t/w"]),
        "lib/inner/file\nnotes.txt"
    );
}

#[test]
fn a_node_that_is_shut_down_costs_no_restart_and_a_dead_team_no_worker() {
    let gate = Gate::default();
    let mut scene = held(&gate);
    let url = broker(&scene, "-1", &["-js"]).url;
    let first = node(&scene, &url, "one");
    let key = scene.env.remove("ANTHROPIC_API_KEY").unwrap();
    let flags = [
        "--model",
        "anthropic/test",
        "--max-restarts",
        "0",
        "--heartbeat-timeout",
        "1h",
    ];
    let team = scene.launch(&[&["start", "--nats", &url][..], &flags].concat());
    scene.env.insert("ANTHROPIC_API_KEY".into(), key);
    scene.wait_for_pid("lead");
    scene.run_ok(&["spawn", "--name", "w", "--isolation", "remote", "[[w]]"]);
    scene.wait_for_calls(2);
    signal(first.pid(), Signal::SIGTERM);
    let _second = node(&scene, &url, "two");
    scene.wait_for_calls(3);

    signal(team.pid(), Signal::SIGKILL);
    team.wait();
    wait_for("the worker's end", || {
        !scene.is_running("swarm worker -- w@t")
    });
    gate.open();
    scene.run_ok(&["resume"]);
    ends_well(&scene);
}
