//! Carries out cltailor plans on OpenCL devices: memory, builds, launches and profiles.
