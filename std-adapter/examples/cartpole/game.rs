//! CartPole-v1: push a cart left or right to keep a pole upright, for up to 500 steps.

use rand::Rng;

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.0 + POLE_MASS;
const HALF_POLE: f64 = 0.5;
const FORCE: f64 = 10.0;
const SECONDS_PER_STEP: f64 = 0.02;
const MAX_POSITION: f64 = 2.4;
const MAX_ANGLE: f64 = 12f64.to_radians();
pub const MAX_STEPS: u32 = 500;

/// One episode. Each step earns 1, so its return is its steps.
pub struct CartPole {
    /// The cart's position and speed, and the pole's angle and spin.
    state: [f64; 4],
    pub steps: u32,
}

impl CartPole {
    pub fn new(rng: &mut impl Rng) -> Self {
        Self { state: [(); 4].map(|()| rng.random_range(-0.05..0.05)), steps: 0 }
    }

    pub fn obs(&self) -> [f32; 4] {
        self.state.map(|value| value as f32)
    }

    /// Action 0 pushes left, and 1 right.
    pub fn step(&mut self, action: u32) {
        let [_, speed, angle, spin] = self.state;
        let (sin, cos) = angle.sin_cos();
        let force = if action == 1 { FORCE } else { -FORCE };
        let push = (force + POLE_MASS * HALF_POLE * spin * spin * sin) / TOTAL_MASS;
        let inertia = HALF_POLE * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS);
        let spin_rate = (GRAVITY * sin - cos * push) / inertia;
        let speed_rate = push - POLE_MASS * HALF_POLE * spin_rate * cos / TOTAL_MASS;
        for (value, rate) in self.state.iter_mut().zip([speed, speed_rate, spin, spin_rate]) {
            *value += SECONDS_PER_STEP * rate;
        }
        self.steps += 1;
    }

    pub fn has_fallen(&self) -> bool {
        self.state[0].abs() > MAX_POSITION || self.state[2].abs() > MAX_ANGLE
    }

    pub fn is_over(&self) -> bool {
        self.has_fallen() || self.steps == MAX_STEPS
    }
}
