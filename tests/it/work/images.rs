//! Images, and the services that will not take them.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn png() -> Vec<u8> {
    BASE64_STANDARD.decode(PNG).unwrap()
}

fn images_in(call: &Call) -> usize {
    occurrences(&call.body.to_string(), r#""type":"image""#)
}

#[test]
fn an_image_stays_as_it_was_read_and_out_of_the_transcript() {
    let scene = lead_calling([read("shot.png"), bash("rm shot.png")]);
    scene.write_file("shot.png", png());

    run_lead(&scene);

    assert_contains(&scene.service.last_call().body.to_string(), &[PNG]);
    let transcript = scene.read_file(scene.team_path("agents/lead.jsonl"));
    assert_lacks(&transcript, &[PNG]);
}

#[test]
fn an_mcp_servers_image_is_shown() {
    let scene = Scene::unscripted();
    scene.write_file("servers.json", scene.mcp_config());

    let call = tool("mcp__notes__own_pid", json!({"image": PNG}));
    scene.run_tools(&["--mcp-config", "servers.json"], [call]);

    assert_eq!(images_in(&scene.service.last_call()), 1);
}

#[test]
fn an_image_that_is_too_large_is_not_sent() {
    let scene = lead_calling([read("huge.png")]);
    scene.write_file("huge.png", [png(), vec![0; 4_000_000]].concat());

    let results = run_lead(&scene);

    assert_tool_error(&results[0], &["too large", "make a smaller copy"]);
}

#[test]
fn a_model_whose_service_refuses_images_is_told_so_and_goes_on() {
    for (status, words) in [
        (400, "this part is not supported"),
        (500, "image input is not supported"),
    ] {
        let scene = Scene::new(move |call| match call.turn {
            _ if images_in(call) > 0 => refuse(status, words),
            0 => use_tools([read("shot.png")]),
            _ => say(call.new_input.trim()),
        });
        scene.write_file("shot.png", png());

        let answer = scene.run_ok(&["start", "--mode", "recursive", "go"]);

        assert_contains(&answer, &["cannot be shown to you", "not supported"]);
    }
}

#[test]
fn the_oldest_images_make_room_for_new_ones() {
    let scene = lead_calling((0..25).map(|number| read(&format!("{number}.png"))));
    for number in 0..25 {
        scene.write_file(format!("{number}.png"), png());
    }

    run_lead(&scene);

    let counts: Vec<usize> = scene.service.calls().iter().map(images_in).collect();
    assert_eq!(counts[19..], [19, 20, 10, 11, 12, 13, 14]);
}
