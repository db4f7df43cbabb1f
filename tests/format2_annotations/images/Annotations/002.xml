<annotation>
<size><width>44</width><height>30</height></size>
</annotation>
