//! What the host and the kernels have in common. It is compiled for both.

#![no_std]

pub const BLOCK_THREADS: usize = 256;

/// A polynomial, which is passed to a kernel by value.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Polynomial {
    /// From the constant term up.
    pub coefficients: [f32; 6],
    pub degree: u32,
}

impl Polynomial {
    /// Panics if there are not enough coefficients for the degree.
    pub fn at(&self, x: f32) -> f32 {
        let used = &self.coefficients[..=self.degree as usize];
        used.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient)
    }
}

/// Where a kernel panicked. The kernel writes it, and the host reads it after each launch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PanicRecord {
    /// Zero until a thread panics.
    pub line: u32,
    pub file: FileName,
}

impl PanicRecord {
    pub const NONE: Self = Self { line: 0, file: FileName { length: 0, bytes: [0; 120] } };
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FileName {
    length: u32,
    bytes: [u8; 120],
}

impl FileName {
    /// Of a long path, it keeps the end.
    pub fn set(&mut self, path: &str) {
        let kept = path.bytes().skip(path.len().saturating_sub(self.bytes.len()));
        self.length = kept.len() as u32;
        self.bytes.iter_mut().zip(kept).for_each(|(place, byte)| *place = byte);
    }

    pub fn get(&self) -> &[u8] {
        &self.bytes[..self.length as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_polynomial_ignores_coefficients_above_its_degree() {
        let polynomial = Polynomial { coefficients: [1.0, 2.0, 3.0, 9.0, 9.0, 9.0], degree: 2 };
        assert_eq!(polynomial.at(2.0), 17.0);
    }
}
