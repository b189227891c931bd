//! The trie over combinations of keys: its nodes, and how entries come and go.
//!
//! An entry lies along its keys, rarest first, but only as deep as is needed to keep buckets short:
//! a bucket that overflows forks on each entry's next key. An event visits just the nodes whose
//! keys it has all, so the work follows the number of matches, not that of the patterns.

use smallvec::SmallVec;

use super::arena::{Address, Arena};
use super::boxes::Boxes;
use super::catalog::ALWAYS;
use super::entry::{Demand, Entries, EntryId};
use super::slab::Slab;
use super::table;

/// The sizes that a bucket grows through. Reading the largest costs about as much as one more fork.
const BUCKET_SIZES: [usize; 7] = [2, 4, 8, 12, 16, 24, 32];
const MAX_BUCKET: usize = BUCKET_SIZES[BUCKET_SIZES.len() - 1];

/// A [`Node`] in one word, which is 0 for none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Link(pub(super) u32);

#[derive(Clone, Copy)]
pub(super) enum Node {
    Entry(EntryId),
    /// Its length, then for each entry its next two demands and its id.
    Bucket(Address),
    /// Its length, its number of slots and whether any key is an absent one, then a [`table`] from
    /// demands to links. Entries with no demand left are under [`ALWAYS`].
    Fork(Address),
    /// Many entries with no demand left. Each guard came with a key, so all have the same sites.
    Boxes(u32),
}

const FORK_HEADER: usize = 3;

impl Link {
    pub(super) const NONE: Self = Self(0);

    /// Not for [`Link::NONE`].
    #[inline(always)]
    pub(super) fn node(self) -> Node {
        match (self.0 & 3, self.0 >> 2) {
            (0, id) => Node::Entry(id),
            (1, at) => Node::Bucket(at),
            (2, at) => Node::Fork(at),
            (_, id) => Node::Boxes(id),
        }
    }
}

impl From<Node> for Link {
    #[inline(always)]
    fn from(node: Node) -> Self {
        Self(match node {
            Node::Entry(id) => id << 2,
            Node::Bucket(at) => at << 2 | 1,
            Node::Fork(at) => at << 2 | 2,
            Node::Boxes(id) => id << 2 | 3,
        })
    }
}

/// The nodes of any number of tries.
#[derive(Default)]
pub(super) struct Tries {
    pub(super) nodes: Arena,
    pub(super) boxes: Slab<Boxes>,
}

fn bucket_words(len: usize) -> usize {
    1 + 3 * BUCKET_SIZES.into_iter().find(|&size| size >= len).unwrap_or(MAX_BUCKET)
}

fn route(entries: &Entries, id: EntryId, depth: usize) -> Demand {
    entries.get(id).route(depth).unwrap_or(Demand::present(ALWAYS))
}

impl Tries {
    pub(super) fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.boxes.is_empty()
    }

    #[inline(always)]
    pub(super) fn bucket(&self, at: Address) -> &[[u32; 3]] {
        let words = self.nodes.starting(at);
        &words[1..].as_chunks().0[..words[0] as usize]
    }

    /// Its slots, and whether any is for an absent key.
    #[inline(always)]
    pub(super) fn fork(&self, at: Address) -> (&[[u32; 2]], bool) {
        let words = self.nodes.starting(at);
        (&words[FORK_HEADER..].as_chunks().0[..words[1] as usize], words[2] != 0)
    }

    fn slots_mut(&mut self, at: Address) -> &mut [[u32; 2]] {
        let (header, slots) = self.nodes.starting_mut(at).split_at_mut(FORK_HEADER);
        &mut slots.as_chunks_mut().0[..header[1] as usize]
    }

    /// Gives the link that takes this one's place.
    pub(super) fn insert(&mut self, link: Link, depth: usize, id: EntryId, entries: &Entries) -> Link {
        if link == Link::NONE {
            return Node::Entry(id).into();
        }
        let is_finished = |id| entries.get(id).route(depth).is_none();
        match link.node() {
            Node::Entry(other) => {
                let at = self.nodes.allocate(bucket_words(0));
                [other, id]
                    .into_iter()
                    .fold(Node::Bucket(at).into(), |link, id| self.insert(link, depth, id, entries))
            }
            Node::Bucket(at) if self.bucket(at).len() < MAX_BUCKET => {
                let len = self.bucket(at).len();
                let at = self.nodes.resize(at, bucket_words(len), bucket_words(len + 1));
                let demand =
                    |depth| entries.get(id).demands().nth(depth).unwrap_or(Demand::present(ALWAYS)).0;
                let words = self.nodes.starting_mut(at);
                words[0] += 1;
                words[1 + 3 * len..][..3].copy_from_slice(&[demand(depth), demand(depth + 1), id]);
                Node::Bucket(at).into()
            }
            Node::Bucket(at) => {
                let ids: SmallVec<[_; MAX_BUCKET + 1]> =
                    self.bucket(at).iter().map(|slot| slot[2]).chain([id]).collect();
                ids.iter().for_each(|&id| entries.prefetch(id));
                self.nodes.free(at, bucket_words(MAX_BUCKET));
                let node = match ids.iter().all(|&id| is_finished(id)) {
                    true => Node::Boxes(self.boxes.insert(Boxes::like(entries.get(id)))),
                    false => Node::Fork(self.new_fork(table::MIN_SLOTS)),
                };
                ids.into_iter().fold(node.into(), |link, id| self.insert(link, depth, id, entries))
            }
            Node::Boxes(boxes) if is_finished(id) => {
                self.boxes[boxes].insert(id, entries.get(id));
                link
            }
            Node::Boxes(_) => {
                let at = self.new_fork(table::MIN_SLOTS);
                let fork = self.change_child(at, Demand::present(ALWAYS), |_, _| link);
                self.insert(fork, depth, id, entries)
            }
            Node::Fork(at) => self.change_child(at, route(entries, id, depth), |tries, child| {
                tries.insert(child, depth + 1, id, entries)
            }),
        }
    }

    /// Gives the link that takes this one's place. The entry must be under it.
    pub(super) fn remove(&mut self, link: Link, depth: usize, id: EntryId, entries: &Entries) -> Link {
        match link.node() {
            Node::Entry(other) => {
                debug_assert_eq!(other, id);
                Link::NONE
            }
            Node::Bucket(at) => {
                let slots = self.bucket(at);
                let (len, place) =
                    (slots.len(), slots.iter().position(|slot| slot[2] == id).expect("it is there"));
                let words = self.nodes.starting_mut(at);
                words[0] -= 1;
                words.copy_within(3 * len - 2..=3 * len, 1 + 3 * place);
                if len > 2 {
                    return Node::Bucket(self.nodes.resize(at, bucket_words(len), bucket_words(len - 1)))
                        .into();
                }
                let last = Node::Entry(words[3]);
                self.nodes.free(at, bucket_words(len));
                last.into()
            }
            Node::Boxes(boxes) => {
                self.boxes[boxes].remove(id, entries.get(id));
                if !self.boxes[boxes].is_empty() {
                    return link;
                }
                self.boxes.remove(boxes);
                Link::NONE
            }
            Node::Fork(at) => self.change_child(at, route(entries, id, depth), |tries, child| {
                tries.remove(child, depth + 1, id, entries)
            }),
        }
    }

    fn new_fork(&mut self, slots: usize) -> Address {
        let at = self.nodes.allocate(FORK_HEADER + 2 * slots);
        self.nodes.starting_mut(at)[1] = slots as u32;
        at
    }

    /// Replaces a child of a fork, either of which may be none, and gives the fork's new link.
    fn change_child(
        &mut self,
        at: Address,
        demand: Demand,
        change: impl FnOnce(&mut Self, Link) -> Link,
    ) -> Link {
        let (slots, _) = self.fork(at);
        let (size, place) = (slots.len(), table::place(slots, demand.0.into(), |_| true));
        let old = Link(slots[place][1]);
        let new = change(self, old);
        if new == old {
            return Node::Fork(at).into();
        }
        match new {
            Link::NONE => table::clear(self.slots_mut(at), place),
            _ => self.slots_mut(at)[place] = [demand.0, new.0],
        }
        let header = self.nodes.starting_mut(at);
        header[0] = header[0] + u32::from(old == Link::NONE) - u32::from(new == Link::NONE);
        header[2] |= u32::from(demand.is_absent());
        let (len, has_absent) = (header[0], header[2]);
        let room = table::room(len as usize, size);
        if len > 0 && room == size {
            return Node::Fork(at).into();
        }
        let children: Vec<_> = self.fork(at).0.iter().copied().filter(|slot| slot[1] != 0).collect();
        self.nodes.free(at, FORK_HEADER + 2 * size);
        if len == 0 {
            return Link::NONE;
        }
        let at = self.new_fork(room);
        self.nodes.starting_mut(at)[..FORK_HEADER].copy_from_slice(&[len, room as u32, has_absent]);
        let slots = self.slots_mut(at);
        children.into_iter().for_each(|slot| table::add(slots, slot));
        Node::Fork(at).into()
    }
}
