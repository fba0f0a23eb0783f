//! Logs that are damaged, cut short or locked.

use std::fs;
use std::io::Write;
use std::time::Instant;

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Log, Reader};

/// Returns the new values, and the numbers of the damaged lines.
fn read_all(reader: &mut Reader) -> (Vec<Value>, Vec<u64>) {
    let mut values = Vec::new();
    let damage = reader.read(|value| values.push(value)).unwrap();
    (values, damage.iter().map(|damage| damage.line).collect())
}

#[test]
fn damage_is_reported_by_line_and_costs_nothing_else() {
    let file = NamedTempFile::new().unwrap();
    let content = b"\xef\xbb\xbf{\"n\":1}\r\n\r\nnot json\n\xff\xfe\n{\"n\":2}";
    fs::write(&file, content).unwrap();
    let mut reader = Reader::new(file.path().into());

    let good_values = vec![json!({"n": 1}), json!({"n": 2})];
    assert_eq!(read_all(&mut reader), (good_values, vec![3, 4]));

    // Opening the log adds the newline that line 5 lacks.
    Log::open(file.path()).unwrap();
    let mut appender = fs::File::options().append(true).open(&file).unwrap();
    appender.write_all(b"oops\n").unwrap();
    assert_eq!(read_all(&mut reader), (vec![], vec![6]));
}

#[test]
fn a_torn_tail_longer_than_a_block_is_removed() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, format!("{{}}\n{{\"text\":\"{}", "x".repeat(200_000))).unwrap();

    Log::open(file.path()).unwrap();

    assert_eq!(fs::read(&file).unwrap(), b"{}\n");
}

#[test]
fn a_second_writer_gives_up_at_its_deadline() {
    let file = NamedTempFile::new().unwrap();
    let _first = Log::open_exclusive(file.path(), Instant::now()).unwrap();

    assert!(Log::try_open_exclusive(file.path()).unwrap().is_none());
    let error = Log::open_exclusive(file.path(), Instant::now()).err();
    let message = error.unwrap().to_string();
    assert!(message.contains("keeps it locked"), "{message}");
}

#[test]
fn a_writer_that_may_not_wait_leaves_a_torn_line_alone() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, "{\"to").unwrap();

    assert!(Log::try_open_exclusive(file.path()).unwrap().is_none());
    assert_eq!(fs::read(&file).unwrap(), b"{\"to");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

    #[test]
    fn a_log_cut_at_any_byte_keeps_its_whole_lines(
        texts in prop::collection::vec("[a{}\"\\\\\n见]{0,6}", 1..4),
    ) {
        let values: Vec<Value> = texts.iter().map(|text| json!({"in": {"text": text}})).collect();
        let whole: String = values.iter().map(|value| format!("{value}\n")).collect();
        let file = NamedTempFile::new().unwrap();

        for cut in 0..=whole.len() {
            fs::write(&file, &whole.as_bytes()[..cut]).unwrap();
            let kept = whole.match_indices('\n').filter(|(at, _)| *at <= cut).count();
            let mut follower = Reader::new(file.path().into());
            prop_assert_eq!(read_all(&mut follower), (values[..kept].to_vec(), vec![]));

            Log::open(file.path()).unwrap().append(&json!({"next": 1})).unwrap();
            prop_assert_eq!(read_all(&mut follower), (vec![json!({"next": 1})], vec![]));

            let (all_values, _) = read_all(&mut Reader::new(file.path().into()));
            prop_assert_eq!(all_values.len(), kept + 1);
        }
    }
}
