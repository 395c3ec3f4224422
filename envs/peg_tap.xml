<mujoco model="peg_tap">
  <default>
    <default class="block">
      <geom type="box" rgba="0.92 0.94 0.96 1" density="20000"/>
    </default>
  </default>
  <worldbody>
    <!-- A heavy block with a square recess, which leaves the closed fingers 4 mm on each side. -->
    <body name="item" pos="0 -0.15 0.03">
      <freejoint name="item"/>
      <geom class="block" size="0.04 0.04 0.0085" pos="0 0 -0.0015"/>
      <geom class="block" size="0.014 0.04 0.0075" pos="0.026 0 0.0145"/>
      <geom class="block" size="0.014 0.04 0.0075" pos="-0.026 0 0.0145"/>
      <geom class="block" size="0.012 0.01425 0.0075" pos="0 0.02575 0.0145"/>
      <geom class="block" size="0.012 0.01425 0.0075" pos="0 -0.02575 0.0145"/>
      <site name="block" type="box" size="0.041 0.041 0.011" pos="0 0 0.0125" group="4"/>
      <!-- It stands 15 mm out of the recess's floor, and friction keeps it wherever it is pushed. -->
      <body name="peg" pos="0 0 0.0145" gravcomp="1">
        <joint name="peg" type="slide" axis="0 0 -1" frictionloss="2" damping="20" armature="0.2"/>
        <geom type="cylinder" size="0.004 0.0075" mass="0.01" rgba="0.9 0.15 0.15 1"/>
      </body>
    </body>
  </worldbody>
  <contact>
    <exclude body1="peg" body2="world"/>
  </contact>
  <sensor>
    <touch name="force" site="block"/>
    <framepos name="tool" objtype="site" objname="right_tool" reftype="xbody" refname="item"/>
  </sensor>
</mujoco>
