//! The model: a policy and a value network that learn by PPO, as one component of an executor.

use batchwire::executor::candle_core::{Result, Tensor};
use batchwire::executor::{
    Candle, Component, Context, Executor, Method, Output, Scope, Space, Variable,
};
use batchwire::{BoxError, DType, Nested};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const HIDDEN: usize = 32;
const LEARNING_RATE: f64 = 0.004;
const CLIP: f64 = 0.2;

/// An executor with the methods `predict(obs)` and `learn(steps)`.
pub fn build(seed: u64) -> std::result::Result<Executor<Candle>, BoxError> {
    let rows = |shape| Space::float(shape).with_batch_rank();
    let steps = Nested::dict([
        ("obs", rows(&[4])),
        ("action", Space::new(DType::U32, &[]).with_batch_rank()),
        ("chance", rows(&[])),
        ("advantage", rows(&[])),
        ("target", rows(&[])),
    ]);
    let methods = [
        Method::new("predict", &["obs"], Agent::predict),
        Method::new("learn", &["steps"], Agent::learn),
    ];
    let agent = Component::new("agent", move |scope| Agent::new(scope, seed), methods);
    let mut executor = Executor::new(Default::default())?;
    executor.build([agent], [("obs", rows(&[4]).into()), ("steps", steps)])?;
    Ok(executor)
}

struct Agent {
    /// The policy's two layers and then the value's, each as weights and biases.
    variables: Vec<Variable<Candle>>,
    /// Adam's averages of each variable's gradient, and of its square.
    moments: Vec<(Tensor, Tensor)>,
    updates: i32,
}

impl Agent {
    fn new(scope: &mut Scope<'_, Candle>, seed: u64) -> std::result::Result<Self, BoxError> {
        let (mut rng, mut variables) = (SmallRng::seed_from_u64(seed), Vec::new());
        for (layer, inputs, outputs, size) in [
            ("policy/hidden", 4, HIDDEN, 1.0),
            ("policy/out", HIDDEN, 2, 0.01),
            ("value/hidden", 4, HIDDEN, 1.0),
            ("value/out", HIDDEN, 1, 0.01),
        ] {
            let draw = || rng.random_range(-size..size);
            variables.push(scope.floats(&format!("{layer}/weights"), &[inputs, outputs], draw)?);
            variables.push(scope.floats(&format!("{layer}/biases"), &[outputs], || 0.0)?);
        }
        let zeros = variables.iter().map(|variable| variable.get().zeros_like());
        let moments = zeros.map(|zeros| zeros.map(|zeros| (zeros.clone(), zeros)));
        Ok(Self { moments: moments.collect::<Result<_>>()?, variables, updates: 0 })
    }

    /// The chance of each action, and the value, of each row.
    fn forward(&self, obs: &Tensor) -> Result<(Tensor, Tensor)> {
        let layer = |index: usize, input: &Tensor| {
            let [weights, biases] = [0, 1].map(|part| self.variables[2 * index + part].get());
            input.matmul(&weights)?.broadcast_add(&biases)
        };
        let logits = layer(1, &layer(0, obs)?.tanh()?)?;
        let odds = logits.broadcast_sub(&logits.max_keepdim(1)?.detach())?.exp()?;
        let values = layer(3, &layer(2, obs)?.tanh()?)?.squeeze(1)?;
        Ok((odds.broadcast_div(&odds.sum_keepdim(1)?)?, values))
    }

    fn predict<'a>(&mut self, context: &Context<'a, Candle>) -> Output<'a, Candle> {
        let (chances, values) = self.forward(context.tensor("obs")?)?;
        Ok(Nested::tuple([chances, values]))
    }

    fn learn<'a>(&mut self, context: &Context<'a, Candle>) -> Output<'a, Candle> {
        let field = |key| context.field("steps", key);
        let (chances, values) = self.forward(field("obs")?)?;
        let chance = chances.gather(&field("action")?.unsqueeze(1)?, 1)?.squeeze(1)?;
        let ratio = (chance / field("chance")?)?;
        let advantage = field("advantage")?.broadcast_sub(&field("advantage")?.mean_all()?)?;
        let advantage = advantage.broadcast_div(&(advantage.sqr()?.mean_all()?.sqrt()? + 1e-8)?)?;
        let clipped = (ratio.clamp(1.0 - CLIP, 1.0 + CLIP)? * &advantage)?;
        let gain = (ratio * &advantage)?.minimum(&clipped)?;
        let loss = ((values - field("target")?)?.sqr()? - gain)?.mean_all()?;

        let gradients = loss.backward()?;
        self.updates += 1;
        let [first_share, second_share] = [0.9f64, 0.999].map(|keep| 1.0 - keep.powi(self.updates));
        for (variable, (first, second)) in self.variables.iter().zip(&mut self.moments) {
            let value = variable.get();
            let gradient = gradients.get(&value).ok_or("a variable has no gradient")?.detach();
            *first = ((&*first * 0.9)? + (&gradient * 0.1)?)?;
            *second = ((&*second * 0.999)? + (gradient.sqr()? * 0.001)?)?;
            let spread = ((&*second / second_share)?.sqrt()? + 1e-8)?;
            variable.set((value - ((&*first * (LEARNING_RATE / first_share))? / spread)?)?)?;
        }
        Ok(loss.into())
    }
}
