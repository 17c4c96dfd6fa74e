//! Describes OpenCL devices: query, import, derive, rank and snapshot.
