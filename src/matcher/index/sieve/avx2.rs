//! Sifting eight places at a time. It is [`place`](super::place) in each lane.
#![allow(
    unsafe_code,
    reason = "a gather, and code chosen by the processor's features, have no safe interface"
)]

use std::arch::x86_64::*;

use super::{FACTORS, Window, mask};

/// None on a processor without AVX2. There is at least one place.
#[inline]
pub(super) fn sift(blocks: &[u32], window: &Window, places: usize, length: usize) -> Option<u64> {
    // SAFETY: the processor has the feature.
    is_x86_feature_detected!("avx2").then(|| unsafe { sift_lanes(blocks, window, places, length) })
}

#[target_feature(enable = "avx2")]
fn sift_lanes(blocks: &[u32], window: &Window, places: usize, length: usize) -> u64 {
    let index_bits = blocks.len().ilog2().min(31);
    let shift = _mm256_set1_epi32(32 - index_bits as i32);
    // Lane n takes the four bytes from n, and the four from n + 1.
    let first_bytes = _mm256_setr_epi32(
        0x0302_0100,
        0x0403_0201,
        0x0504_0302,
        0x0605_0403,
        0x0706_0504,
        0x0807_0605,
        0x0908_0706,
        0x0A09_0807,
    );
    let last_bytes = _mm256_add_epi8(first_bytes, _mm256_set1_epi8(1));
    let (first_mask, last_mask) =
        (_mm256_set1_epi32(mask(length) as i32), _mm256_set1_epi32((mask(length) >> 8) as i32));
    let (first_factor, last_factor) =
        (_mm256_set1_epi32(FACTORS[0] as i32), _mm256_set1_epi32(FACTORS[1] as i32));
    let mut passed = 0;
    for group in 0..places.div_ceil(8).min(8) {
        let bytes = &window[8 * group..8 * group + 16];
        // SAFETY: the slice has sixteen bytes.
        let bytes = _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(bytes.as_ptr().cast()) });
        let first = _mm256_and_si256(_mm256_shuffle_epi8(bytes, first_bytes), first_mask);
        let last = _mm256_and_si256(_mm256_shuffle_epi8(bytes, last_bytes), last_mask);
        let (first, last) = (_mm256_mullo_epi32(first, first_factor), _mm256_mullo_epi32(last, last_factor));
        let at = _mm256_srlv_epi32(_mm256_add_epi32(first, last), shift);
        // SAFETY: each index has `index_bits` bits, so it is positive and less than the number of blocks.
        let found = unsafe { _mm256_i32gather_epi32::<4>(blocks.as_ptr().cast(), at) };
        let a = _mm256_srlv_epi32(found, _mm256_srli_epi32::<27>(last));
        let b = _mm256_srlv_epi32(found, _mm256_srli_epi32::<27>(_mm256_slli_epi32::<5>(last)));
        let both = _mm256_slli_epi32::<31>(_mm256_and_si256(a, b));
        passed |= (_mm256_movemask_ps(_mm256_castsi256_ps(both)) as u64) << (8 * group);
    }
    passed & u64::MAX >> (64 - places)
}
