use std::{
    env,
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const CHARACTERS_SHOWN: usize = 6000;

/// Only a failing test waits this long, so it allows for a cold compile on a busy machine.
fn patience() -> Duration {
    let seconds = env::var("WASMCONTROLLER_TEST_WAIT").map(|text| text.parse().expect("a number of seconds"));
    Duration::from_secs(seconds.unwrap_or(120))
}

/// Calls `look` until what it returns is `good`, and returns that. A failure shows the last thing seen.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + patience();
    let mut pause = Duration::from_millis(10);
    loop {
        let seen = look();
        if good(&seen) {
            return seen;
        }
        if Instant::now() > deadline {
            let seen: String = format!("{seen:?}").chars().take(CHARACTERS_SHOWN).collect();
            panic!("gave up waiting for {what}. Last seen: {seen}");
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}
