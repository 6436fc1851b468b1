// A team is a power of two of neighbouring lanes that share one job. Every lane of the group must call these together.

shared float team_parts[LANES];

float across_team(float own, int lane, int team_size, bool takes_maximum) {
  barrier();
  team_parts[lane] = own;
  for (int step = team_size / 2; step > 0; step /= 2) {
    barrier();
    if ((lane & (team_size - 1)) < step) {
      const float other = team_parts[lane + step];
      team_parts[lane] = takes_maximum ? maximum(team_parts[lane], other) : team_parts[lane] + other;
    }
  }
  barrier();
  return team_parts[lane & -team_size];
}

float team_sum(float own, int lane, int team_size) { return across_team(own, lane, team_size, false); }
float team_maximum(float own, int lane, int team_size) { return across_team(own, lane, team_size, true); }
