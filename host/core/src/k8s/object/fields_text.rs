//! Keeps the `fieldsV1` of a managedFields entry, and shares its memory with other objects that have the same.
//!
//! A rule's children of one kind mostly have the same fields. Only the key of the owner reference differs, since it has
//! their parent's uid. So the text is cut at that uid, and the pieces on either side are shared.

use std::{cell::RefCell, collections::VecDeque, sync::Arc};

/// These bound the memory that a thread keeps for objects which may have gone.
const RECENT_PIECES: usize = 32;
const LONGEST_SHARED_PIECE: usize = 8 << 10;

thread_local! {
    /// The one that was used last comes first.
    static RECENT: RefCell<VecDeque<Arc<str>>> = RefCell::default();
}

#[derive(Clone, Debug)]
pub(super) struct FieldsText {
    before: Arc<str>,
    /// Empty if the text does not have it.
    owner_uid: Box<str>,
    after: Arc<str>,
}

impl FieldsText {
    pub fn new(json: &str, owner_uid: Option<&str>) -> Self {
        let cut = owner_uid.and_then(|uid| json.split_once(uid).map(|(before, after)| (before, uid, after)));
        let (before, owner_uid, after) = cut.unwrap_or((json, "", ""));
        Self { before: shared(before), owner_uid: owner_uid.into(), after: shared(after) }
    }

    pub fn json(&self) -> String {
        [&*self.before, &*self.owner_uid, &*self.after].concat()
    }

    pub fn len(&self) -> usize {
        self.before.len() + self.owner_uid.len() + self.after.len()
    }
}

fn shared(text: &str) -> Arc<str> {
    if text.len() > LONGEST_SHARED_PIECE {
        return text.into();
    }
    RECENT.with_borrow_mut(|recent| {
        let position = recent.iter().position(|piece| **piece == *text);
        let piece = position.and_then(|position| recent.remove(position)).unwrap_or_else(|| text.into());
        recent.truncate(RECENT_PIECES - 1);
        recent.push_front(piece.clone());
        piece
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_comes_back_whole_wherever_the_uid_is_in_it() {
        let json = r#"{"f:é":{"k:{\"uid\":\"u1\"}":{}},"f:u1":{}}"#;
        for uid in [None, Some(""), Some("u1"), Some("absent"), Some("é"), Some(json)] {
            let kept = FieldsText::new(json, uid);
            assert_eq!((kept.json().as_str(), kept.len()), (json, json.len()), "{uid:?}");
        }
    }

    #[test]
    fn children_of_different_parents_share_their_text_among_many_that_are_unlike() {
        let of_child = |uid: &str| FieldsText::new(&format!("[before {uid} after]"), Some(uid));
        let first = of_child("uid");
        for number in 0..2 * RECENT_PIECES {
            FieldsText::new(&format!("unlike {number}"), None);
            let next = of_child(&format!("uid-{number}"));
            assert!(Arc::ptr_eq(&first.before, &next.before) && Arc::ptr_eq(&first.after, &next.after));
        }
    }

    #[test]
    fn a_thread_keeps_no_long_text_and_only_the_latest_short_ones() {
        let kept_after_drop = |json: &str| Arc::downgrade(&FieldsText::new(json, None).before);
        assert_eq!(kept_after_drop(&"x".repeat(LONGEST_SHARED_PIECE + 1)).strong_count(), 0);

        let short: Vec<_> = (0..2 * RECENT_PIECES).map(|number| kept_after_drop(&number.to_string())).collect();
        assert_eq!([short.first(), short.last()].map(|piece| piece.unwrap().strong_count()), [0, 1]);
    }
}
