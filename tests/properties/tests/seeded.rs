//! Each property on its seeds, and on seeded edits of them. `fuzz/run` searches much further.

use fastrand::Rng;

macro_rules! properties {
    ($($test:ident: $property:ident, $cases:literal;)*) => {$(
        #[test]
        fn $test() {
            let seeds = include_str!(concat!("../seeds/", stringify!($property), ".txt"));
            search(surecall_properties::$property, seeds, $cases);
        }
    )*};
}

properties! {
    a_frame_is_read_as_serde_json_reads_it: framing, 4000;
    a_stream_gives_the_same_lines_however_it_is_read: lines, 1000;
    an_answer_keeps_its_words_and_gets_one_verdict: splicing, 2000;
    arguments_share_a_grant_just_if_they_read_alike: digests, 2000;
    a_write_is_held_if_it_reads_like_an_earlier_one: repeats, 200;
    text_stays_text_in_json: json_templates, 4000;
    text_stays_text_in_a_url: url_templates, 4000;
    text_stays_text_in_a_command: command_templates, 4000;
    a_challenge_is_read_as_a_strict_parser_reads_it: challenges, 4000;
    a_config_ignores_no_key_and_quotes_no_secret: config, 1000;
}

/// `file` holds a dictionary and then the seeds, each ended by a line of three dashes.
fn search(property: fn(&[u8]) -> Option<()>, file: &str, cases: usize) {
    let sections: Vec<_> = file.split_terminator("\n---\n").collect();
    let words: Vec<_> = sections[0].split_whitespace().map(str::as_bytes).collect();
    let seeds: Vec<_> = sections[1..].iter().map(|seed| tokens(seed.as_bytes())).collect();

    let mut rng = Rng::with_seed(1);
    let edits = std::iter::repeat_with(|| edited(&seeds, &words, &mut rng));
    let inputs = seeds.iter().map(|seed| seed.concat()).chain(edits).take(cases);
    let deep = inputs.filter_map(|input| {
        let broken = |_| panic!("broken by b\"{}\"", input.escape_ascii());
        std::panic::catch_unwind(|| property(&input)).unwrap_or_else(broken)
    });
    let deep = deep.count();
    assert!(deep >= cases / 10, "only {deep} of {cases} inputs got past the first checks");
}

/// Runs of letters and digits, and the single bytes between them.
fn tokens(seed: &[u8]) -> Vec<&[u8]> {
    seed.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric()).collect()
}

fn edited(seeds: &[Vec<&[u8]>], words: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut tokens = rng.choice(seeds).unwrap().clone();
    for _ in 0..rng.usize(1..=2) {
        let (other, at) = (rng.choice(seeds).unwrap(), rng.usize(..=tokens.len()));
        let new = match rng.u8(..3) {
            0 => other.iter().skip(rng.usize(..other.len())).take(rng.usize(..6)).copied().collect(),
            _ => vec![*rng.choice(words).unwrap()],
        };
        tokens.splice(at..tokens.len().min(at + rng.usize(..=1)), new);
    }
    tokens.concat()
}
