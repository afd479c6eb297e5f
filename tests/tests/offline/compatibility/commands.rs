//! Every released command, argument and flag is still in the binary's help.

use std::collections::BTreeSet;

use wasmcontroller_tests::*;

/// One entry of a help text, such as `-o, --output <OUTPUT>  [possible values: yaml, json]`, on one line.
struct Entry {
    heading: String,
    text: String,
}

fn entries(help: &str) -> Vec<Entry> {
    // An entry's description may continue on further lines, which are indented by more than this.
    const DEEPEST_ENTRY: usize = 6;
    let mut entries: Vec<Entry> = Vec::new();
    let mut heading = "";
    for line in help.lines().filter(|line| !line.is_empty()) {
        let text = line.trim_start();
        match line.len() - text.len() {
            0 => heading = line,
            1..=DEEPEST_ENTRY => entries.push(Entry { heading: heading.to_owned(), text: text.to_owned() }),
            _ => entries.last_mut().expect("an entry to continue").text += &format!("  {text}"),
        }
    }
    entries
}

impl Entry {
    /// What comes before the description.
    fn usage(&self) -> &str {
        self.text.split("  ").next().unwrap()
    }

    fn possible_values(&self) -> Vec<&str> {
        let Some((_, rest)) = self.text.split_once("[possible values: ") else { return Vec::new() };
        rest.split_once(']').unwrap().0.split(", ").collect()
    }
}

/// Adds a line for each way of calling `command`, and does the same for its subcommands.
fn describe(offline: &Offline, command: &str, lines: &mut BTreeSet<String>) {
    lines.insert(command.to_owned());
    let help = offline.run(command.split(' ').skip(1).chain(["-h"])).succeeds();
    let mut position = 0;
    for entry in entries(&help) {
        let usage = entry.usage();
        let subject = match entry.heading.as_str() {
            "Commands:" if usage == "help" => continue,
            "Commands:" => {
                describe(offline, &format!("{command} {usage}"), lines);
                continue;
            }
            "Arguments:" => {
                position += 1;
                format!("{command} ARGUMENT{position}")
            }
            _ => describe_flag(command, usage, lines),
        };
        lines.extend(entry.possible_values().iter().map(|value| format!("{subject} can be {value}")));
        if usage.ends_with("...") {
            lines.insert(format!("{subject} can be several"));
        }
        if usage.starts_with('[') {
            lines.insert(format!("{subject} can be left out"));
        }
        lines.insert(subject);
    }
}

/// Adds a line for the flag's short form, if it has one. Returns the line for its long form.
fn describe_flag(command: &str, usage: &str, lines: &mut BTreeSet<String>) -> String {
    let (short, long) = match usage.split_once(", ") {
        Some((short, long)) => (Some(short), long),
        None => (None, usage),
    };
    // The name that the help gives to a flag's value is free to change.
    let long = match long.split_once(' ') {
        Some((name, _)) => format!("{name} VALUE"),
        None => long.to_owned(),
    };
    lines.extend(short.map(|short| format!("{command} {long} is also {short}")));
    format!("{command} {long}")
}

#[test]
fn no_released_command_or_flag_is_gone() {
    let mut lines = BTreeSet::new();
    describe(&Offline::new(), "wasmcontroller", &mut lines);
    Release::assert_list_is_kept("commands", &lines);
}
