//! What `hist` and `sort` share. Both run a body on each element of one axis, and arrange its results by a key.
//!
//! | File | Does |
//! |---|---|
//! | `bits` | Treats a scalar as an unsigned word, and orders keys as such words. |
//! | `columns` | Keeps records as one array for each member. |
//! | `loops` | Shares plain loops among work-items. |
//! | `walk` | Runs the body on each element, with a bounded number of groups. |
//! | `rows` | Has a CPU walk a row at a time, where the body divides its index. |
//! | `short_rows` | Has it walk several at a time, where they are short. |
//! | `producer` | Makes the records that are to be sorted. |
//! | `radix` | Sorts records on a GPU. |

mod bits;
mod columns;
mod loops;
mod producer;
mod radix;
mod rows;
mod short_rows;
mod walk;

pub(super) use bits::{Key, bit_length, from_word, host_bit_length, to_word};
pub(super) use columns::{Column, Columns, Record, RecordVar, Records, Rotation};
pub(super) use loops::{across_group, dispatch_for_each, even_part, work_item_number};
pub(super) use producer::{Producer, make_records};
pub(super) use radix::{RadixPlan, radix_sort};
pub(super) use walk::{Elements, Share, Walk, elements_in_tile, walk_range};
