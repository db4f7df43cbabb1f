<annotation>
<size><width>44</width><height>30</height></size>
<object><name>cat</name><difficult>0</difficult>
<bndbox><xmin>2</xmin><ymin>6</ymin><xmax>13</xmax><ymax>21</ymax></bndbox></object>
</annotation>
