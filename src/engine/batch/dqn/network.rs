//! The paper's Q-network: two convolutions of 5 filters and kernel 2, then dense layers.

use candle_core::{Device, Result, Tensor, Var};
use rand::{Rng, RngExt};

/// The offers among which it chooses.
pub const OFFERS: usize = 6;
/// What it is told of each.
pub const CHANNELS: usize = 7;
const FILTERS: usize = 5;
const HIDDEN: usize = 32;
/// The inputs and outputs of each layer.
const LAYERS: [(usize, usize); 4] = [
    (2 * CHANNELS, FILTERS),
    (2 * FILTERS, FILTERS),
    (OFFERS * FILTERS, HIDDEN),
    (HIDDEN, OFFERS),
];

pub type State = [[f32; CHANNELS]; OFFERS];

/// A weight matrix and a bias for each layer.
#[derive(Clone)]
pub struct Network(Vec<Tensor>);

pub fn random_weights(rng: &mut impl Rng) -> Result<Vec<Var>> {
    let mut weights = Vec::new();
    for (inputs, outputs) in LAYERS {
        let reach = (3.0 / inputs as f32).sqrt();
        let values = (0..inputs * outputs).map(|_| rng.random_range(-reach..reach));
        weights.push(Var::from_vec(
            values.collect(),
            (inputs, outputs),
            &Device::Cpu,
        )?);
        weights.push(Var::from_vec(
            vec![0.0_f32; outputs],
            outputs,
            &Device::Cpu,
        )?);
    }
    Ok(weights)
}

impl Network {
    /// One that follows the weights, and through which gradients flow.
    pub fn learning(weights: &[Var]) -> Self {
        Self(weights.iter().map(|it| it.as_tensor().clone()).collect())
    }

    /// A copy of the weights as they are.
    pub fn frozen(&self) -> Result<Self> {
        Ok(Self(
            self.0
                .iter()
                .map(|it| it.detach().copy())
                .collect::<Result<_>>()?,
        ))
    }

    fn layer(&self, index: usize, input: &Tensor) -> Result<Tensor> {
        let rows = input.reshape(((), LAYERS[index].0))?;
        rows.matmul(&self.0[2 * index])?
            .broadcast_add(&self.0[2 * index + 1])
    }

    /// The value of each offer, for each state.
    pub fn values<'a>(&self, states: impl IntoIterator<Item = &'a State>) -> Result<Tensor> {
        let numbers: Vec<f32> = states
            .into_iter()
            .flat_map(|it| it.as_flattened())
            .copied()
            .collect();
        let mut signal = Tensor::from_vec(numbers, ((), OFFERS, CHANNELS), &Device::Cpu)?;
        for index in 0..2 {
            // Each offer beside the next, as one matrix product: candle's conv1d has wrong gradients.
            let next = signal.narrow(1, 1, OFFERS - 1)?.pad_with_zeros(1, 0, 1)?;
            let filtered = self.layer(index, &Tensor::cat(&[&signal, &next], 2)?)?;
            signal = filtered.tanh()?.reshape(((), OFFERS, FILTERS))?;
        }
        self.layer(3, &self.layer(2, &signal)?.relu()?)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn gradients_match_finite_differences() -> Result<()> {
        let rng = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let weights = random_weights(rng)?;
        let states: [State; 3] = rng.random();
        let loss = || {
            Network::learning(&weights)
                .values(&states)?
                .sqr()?
                .sum_all()
        };
        let gradients = loss()?.backward()?;
        for weight in &weights[..4] {
            let (start, gradient) = (weight.detach().copy()?, gradients.get(weight).unwrap());
            let length = gradient.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>()?;
            let loss_at = |step: f64| {
                weight.set(&(&start + (gradient * (step / f64::from(length)))?)?)?;
                loss()?.to_scalar::<f32>()
            };
            let slope = (loss_at(1e-3)? - loss_at(-1e-3)?) / 2e-3;
            assert!((slope / length - 1.0).abs() < 0.02, "{slope} ≠ {length}");
            weight.set(&start)?;
        }
        Ok(())
    }
}
