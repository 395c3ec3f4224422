<mujoco model="scrub">
  <default>
    <default class="dish">
      <geom type="box" rgba="0.92 0.94 0.96 1" density="20000"/>
    </default>
    <default class="stain">
      <geom type="box" size="0.014 0.011 0.0002" rgba="0.55 0.3 0.1 1" contype="0" conaffinity="0" mass="0"/>
    </default>
  </default>
  <worldbody>
    <!-- A heavy, narrow dish, which lies along x. -->
    <body name="item" pos="0 -0.17 0.025">
      <freejoint name="item"/>
      <geom class="dish" size="0.12 0.032 0.005"/>
      <geom class="dish" size="0.12 0.005 0.012" pos="0 0.027 0.017"/>
      <geom class="dish" size="0.12 0.005 0.012" pos="0 -0.027 0.017"/>
      <site name="dish" type="box" size="0.121 0.033 0.0135" pos="0 0 0.017" group="4"/>
      <!-- A slippery pad on a soft spring, so that a few mm of height hardly change the force. -->
      <body name="pad" pos="0 0 0.014" gravcomp="1">
        <joint name="pad" type="slide" axis="0 0 -1" stiffness="300" damping="10" armature="0.1"/>
        <geom type="box" size="0.115 0.0215 0.003" mass="0.02" friction="0.1" priority="2" rgba="0.55 0.75 0.9 1"/>
        <replicate count="5" offset="0.036 0 0">
          <geom class="stain" pos="-0.072 0 0.003"/>
        </replicate>
      </body>
    </body>
  </worldbody>
  <sensor>
    <touch name="force" site="dish"/>
    <framepos name="tool" objtype="site" objname="right_tool" reftype="xbody" refname="item"/>
  </sensor>
</mujoco>
