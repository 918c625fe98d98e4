use crate::engine::{Counters, Reading, exposition};

fn named(name: &str, idle: f64) -> (String, Reading) {
    let counters = Counters::default();
    (name.to_owned(), Reading { max_size: 4.0, min_size: 1.0, idle, borrowed: 0.0, waiting: 0.0, counters })
}

#[test]
fn pools_of_one_name_are_one_series() {
    let text = exposition(&[named("a", 1.0), named("b", 5.0), named("a", 2.0)]);

    let idle: Vec<_> = text.lines().filter(|line| line.contains("state=\"idle\"")).collect();
    assert_eq!(idle.len(), 2);
    assert!(idle[0].contains("\"a\"") && idle[0].ends_with(" 3"), "{text}");
}

#[test]
fn a_name_cannot_start_a_line() {
    let lines = |name| exposition(&[named(name, 0.0)]).lines().count();

    assert_eq!(lines("\"} 1\nforged 1\n"), lines("plain"));
}
