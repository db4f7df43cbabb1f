<annotation>
<size><width>28</width><height>45</height></size>
<object><name>dog</name><difficult>0</difficult>
<bndbox><xmin>1</xmin><ymin>4</ymin><xmax>7</xmax><ymax>39</ymax></bndbox></object>
<object><name>eel</name><difficult>0</difficult>
<bndbox><xmin>10</xmin><ymin>2</ymin><xmax>17</xmax><ymax>37</ymax></bndbox></object>
</annotation>
