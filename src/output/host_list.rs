//! Many hosts' names in little room.

/// Lists every host, in natural order. Four or more that are numbered in sequence become a range,
/// such as `w1..w100`.
pub fn host_list(hosts: &[String]) -> String {
    const SHORTEST_RANGE: usize = 4;
    let mut names: Vec<_> = hosts.iter().map(|host| Name::of(host)).collect();
    names.sort();
    names.dedup();
    let mut parts = Vec::new();
    for sequence in names.chunk_by(Name::is_followed_by) {
        match sequence {
            [first, .., last] if sequence.len() >= SHORTEST_RANGE => {
                parts.push(format!("{}..{}", first.text, last.text));
            }
            _ => parts.extend(sequence.iter().map(|name| name.text.to_owned())),
        }
    }
    parts.join(", ")
}

/// A name, split around its last number.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a> {
    before: &'a str,
    after: &'a str,
    number: Option<u64>,
    text: &'a str,
}

impl<'a> Name<'a> {
    fn of(text: &'a str) -> Self {
        // In a DNS name the number is in the first label, whatever digits the domain has.
        let is_address = text.parse::<std::net::IpAddr>().is_ok();
        let label = if is_address { text } else { text.split('.').next().unwrap_or(text) };
        let through_number = label.trim_end_matches(|c: char| !c.is_ascii_digit());
        let before = through_number.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = through_number[before.len()..].parse().ok();
        Self { before, after: &text[through_number.len()..], number, text }
    }

    fn is_followed_by(&self, next: &Self) -> bool {
        let next_number = self.number.and_then(|number| number.checked_add(1));
        self.before == next.before
            && self.after == next.after
            && next_number.is_some()
            && next_number == next.number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_sequence_becomes_a_range() {
        for (hosts, expected) in [
            ("w10 w9 w8 w11", "w8..w11"),
            ("w1 w2 w3", "w1, w2, w3"),
            ("w1 w2 w3 w4 w6 db é", "db, é, w1..w4, w6"),
            ("a1 a2 b3 b4", "a1, a2, b3, b4"),
            ("n01.dc1.io n02.dc1.io n03.dc1.io n04.dc1.io", "n01.dc1.io..n04.dc1.io"),
            ("10.0.0.9 10.0.0.10 10.0.0.11 10.0.0.12", "10.0.0.9..10.0.0.12"),
        ] {
            assert_eq!(host_list(&Vec::from_iter(hosts.split(' ').map(String::from))), expected);
        }
    }
}
