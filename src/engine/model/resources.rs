//! Amounts of CPU and memory.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Sub, SubAssign};

use serde::{Deserialize, Serialize};

pub const MIB: f64 = 1024.0 * 1024.0;
pub const GIB: f64 = 1024.0 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    /// The name that Kubernetes uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }
}

/// One value for each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerResource<T> {
    pub cpu: T,
    pub memory: T,
}

/// CPU in cores and memory in bytes.
pub type Resources = PerResource<f64>;

impl<T> PerResource<T> {
    pub const fn new(cpu: T, memory: T) -> Self {
        Self { cpu, memory }
    }

    pub fn from_fn(mut value: impl FnMut(Resource) -> T) -> Self {
        Self::new(value(Resource::Cpu), value(Resource::Memory))
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> PerResource<U> {
        PerResource::new(convert(self.cpu), convert(self.memory))
    }
}

impl Resources {
    pub const ZERO: Self = Self::new(0.0, 0.0);

    /// The larger amount of each resource.
    pub fn max(self, other: Self) -> Self {
        Self::from_fn(|resource| self[resource].max(other[resource]))
    }

    /// Whether no resource exceeds `room`, forgiving the rounding of a long sum.
    pub fn fits_in(self, room: Self) -> bool {
        Resource::ALL
            .into_iter()
            .all(|resource| self[resource] <= room[resource] * (1.0 + 1e-12))
    }
}

impl<T> Index<Resource> for PerResource<T> {
    type Output = T;

    fn index(&self, resource: Resource) -> &T {
        match resource {
            Resource::Cpu => &self.cpu,
            Resource::Memory => &self.memory,
        }
    }
}

impl<T> IndexMut<Resource> for PerResource<T> {
    fn index_mut(&mut self, resource: Resource) -> &mut T {
        match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
        }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.cpu + other.cpu, self.memory + other.memory)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.cpu - other.cpu, self.memory - other.memory)
    }
}

impl Mul<f64> for Resources {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.map(|amount| amount * factor)
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}
