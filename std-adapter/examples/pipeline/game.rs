//! A small game: a paddle keeps a ball in play against a wall of bricks. An observation is its last
//! four frames, as Atari agents see theirs.

use batchwire::ArrayView;

use crate::{Result, Source};

const SIDE: usize = 84;
const FRAME: usize = SIDE * SIDE;
const STACK: usize = 4;
const PACKET_ROWS: usize = 32;
const PACKETS: usize = 2000;

const BRICK: [usize; 2] = [7, 3];
const WALL_TOP: usize = 15;
const WALL: [usize; 2] = [SIDE / BRICK[0], 6];
const PADDLE: [usize; 2] = [12, 2];
const PADDLE_TOP: usize = SIDE - 6;

#[derive(Clone)]
pub struct Game {
    random: u64,
    ball: [isize; 2],
    velocity: [isize; 2],
    paddle: usize,
    /// The screen without the ball and the paddle. A brick is there while it is drawn.
    scene: Vec<u8>,
    /// The latest frames, the oldest first.
    stack: Vec<u8>,
    packets_left: usize,
    frames: Vec<u8>,
    actions: Vec<u8>,
    rewards: Vec<f32>,
}

impl Game {
    pub fn new(seed: usize) -> Self {
        let mut game = Self {
            random: 0x9e37_79b9_7f4a_7c15 + seed as u64,
            ball: [0; 2],
            velocity: [0; 2],
            paddle: SIDE / 2,
            scene: vec![0; FRAME],
            stack: vec![0; STACK * FRAME],
            packets_left: PACKETS,
            frames: Vec::new(),
            actions: Vec::new(),
            rewards: Vec::new(),
        };
        game.restart();
        game
    }

    /// A number below `bound`, from a linear congruential generator.
    fn draw(&mut self, bound: u64) -> isize {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.random >> 33) % bound) as isize
    }

    fn restart(&mut self) {
        for line in 0..WALL[1] {
            paint(
                &mut self.scene,
                [0, WALL_TOP + line * BRICK[1]],
                [SIDE, BRICK[1]],
                200 - 20 * line as u8,
            );
        }
        self.ball = [10 + self.draw(60), 45];
        self.velocity = [2 * self.draw(2) - 1, 2];
    }

    /// Plays one step, mostly towards the ball, and gives the action and the reward.
    fn step(&mut self) -> (u8, f32) {
        let towards = (self.ball[0] - (self.paddle + PADDLE[0] / 2) as isize).signum();
        let action = if self.draw(3) == 0 { self.draw(3) - 1 } else { towards };
        self.paddle = self.paddle.saturating_add_signed(2 * action).min(SIDE - PADDLE[0]);
        for axis in 0..2 {
            if !(0..SIDE as isize - 1).contains(&(self.ball[axis] + self.velocity[axis])) {
                self.velocity[axis] *= -1;
            }
            self.ball[axis] += self.velocity[axis];
        }
        let ([x, y], mut reward) = (self.ball.map(isize::unsigned_abs), 0.0);
        if self.scene[y * SIDE + x] != 0 {
            paint(&mut self.scene, [x - x % BRICK[0], y - (y - WALL_TOP) % BRICK[1]], BRICK, 0);
            (self.velocity[1], reward) = (-self.velocity[1], 1.0);
        } else if y >= PADDLE_TOP && (self.paddle..self.paddle + PADDLE[0]).contains(&x) {
            self.velocity = [self.draw(7) - 3, -2];
        } else if y >= PADDLE_TOP {
            self.restart();
        }
        ((action + 1) as u8, reward)
    }
}

fn paint(screen: &mut [u8], [x, y]: [usize; 2], [width, height]: [usize; 2], shade: u8) {
    screen.chunks_mut(SIDE).skip(y).take(height).for_each(|line| line[x..x + width].fill(shade));
}

impl Source for Game {
    fn next_rows(&mut self) -> Result<Option<Vec<(&'static str, ArrayView<'_>)>>> {
        let Some(left) = self.packets_left.checked_sub(1) else { return Ok(None) };
        self.packets_left = left;
        (self.actions, self.rewards) = Default::default();
        self.frames.clear();
        for _ in 0..PACKET_ROWS {
            let (action, reward) = self.step();
            self.actions.push(action);
            self.rewards.push(reward);
            self.stack.copy_within(FRAME.., 0);
            let frame = &mut self.stack[(STACK - 1) * FRAME..];
            frame.copy_from_slice(&self.scene);
            paint(frame, [self.paddle, PADDLE_TOP], PADDLE, 140);
            paint(frame, self.ball.map(isize::unsigned_abs), [2, 2], 255);
            self.frames.extend(&self.stack);
        }
        Ok(Some(vec![
            ("obs", ArrayView::new(&self.frames, &[PACKET_ROWS, STACK, SIDE, SIDE])?),
            ("action", ArrayView::vector(&self.actions)),
            ("reward", ArrayView::vector(&self.rewards)),
        ]))
    }
}
