//! The memory of lifted events, over all the publishes that are in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::BrokerError;

/// Each publish has this much without asking, so that a small one is neither slowed nor refused.
const FREE_BYTES: usize = 256 << 10;

/// How many bytes are taken.
#[derive(Default)]
pub(super) struct Room(Arc<AtomicUsize>);

/// What one publish has taken. It goes back when this is dropped.
#[derive(Default)]
pub(super) struct Share(Option<(Arc<AtomicUsize>, usize)>);

impl Room {
    /// Makes the share enough for `bytes`, if all shares then have no more than `most`. To wait instead
    /// could deadlock publishes that each hold a part.
    #[inline]
    pub(super) fn grow(&self, share: &mut Share, bytes: usize, most: usize) -> Result<(), BrokerError> {
        let held = share.0.as_ref().map_or(0, |(_, held)| *held);
        if bytes <= held + FREE_BYTES {
            return Ok(());
        }
        let add = |taken: usize| taken.checked_add(bytes - held).filter(|&taken| taken <= most);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).map_err(|_| {
            BrokerError::Unavailable(format!(
                "the events of all requests under way take more than the limit of {most} bytes; try again"
            ))
        })?;
        share.0.get_or_insert_with(|| (self.0.clone(), 0)).1 = bytes;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some((taken, held)) = &self.0 {
            taken.fetch_sub(*held, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_publishes_share_the_room_and_small_ones_need_none() {
        let (room, most) = (Room::default(), 10 << 20);
        let [mut first, mut second, mut small] = [(); 3].map(|()| Share::default());
        room.grow(&mut first, 2 << 20, most).unwrap();
        room.grow(&mut first, 6 << 20, most).unwrap();
        room.grow(&mut second, 4 << 20, most).unwrap();
        assert!(matches!(room.grow(&mut second, 5 << 20, most), Err(BrokerError::Unavailable(_))));
        room.grow(&mut small, FREE_BYTES, most).unwrap();
        drop(first);
        room.grow(&mut second, most, most).unwrap();
        drop(second);
        assert_eq!(room.0.load(Ordering::Relaxed), 0);
    }
}
