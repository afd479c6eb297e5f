//! Parses Kubernetes quantities, such as `1000m` and `64Mi`.

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// The amount that a quantity stands for, or `None` if the text is not a finite quantity.
pub fn parse(text: &str) -> Option<f64> {
    let (number, multiplier) = split_suffix(text);
    let amount = number.parse::<f64>().ok()? * multiplier;
    amount.is_finite().then_some(amount)
}

/// The text before the suffix, and the suffix's multiplier.
fn split_suffix(text: &str) -> (&str, f64) {
    for (suffix, multiplier) in SUFFIXES {
        if let Some(number) = text.strip_suffix(suffix) {
            return (number, multiplier);
        }
    }
    (text, 1.0)
}
